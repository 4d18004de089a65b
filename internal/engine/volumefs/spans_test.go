package volumefs

import (
	"math/rand/v2"
	"testing"
)

// A restore takes the spans again, so they must be exactly the bytes that are locked.
func TestSpansFollowLocksAndUnlocks(t *testing.T) {
	const size = 24
	const shared, exclusive = 1, 2
	random := rand.New(rand.NewPCG(1, 2))
	var spans []span
	var want [size]int
	for range 5000 {
		start, kind := random.Uint64N(size), random.IntN(3)
		s := span{start, start + 1 + random.Uint64N(size-start), kind == exclusive}
		if spans = without(spans, s); kind != 0 {
			spans = append(spans, s)
		}
		for i := s.start; i < s.end; i++ {
			want[i] = kind
		}
		var got [size]int
		for _, held := range spans {
			for i := held.start; i < held.end; i++ {
				if got[i] += shared; held.exclusive {
					got[i] += exclusive - shared
				}
			}
		}
		if got != want || len(spans) > size {
			t.Fatalf("after %v the spans are %v, want the bytes %v", s, spans, want)
		}
	}
}
