package lobby

import (
	"math/rand/v2"
	"testing"
)

// A wait with bytes at hand, or for a quick sender, would slow an upload.
func TestOnlyATrickleThatHasRunDryIsWaitedFor(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	var seen bursts
	small, waits := 0, 0
	for range 20000 {
		size := 1 + random.IntN(4000)
		if small++; random.IntN(100) == 0 {
			size, small = smallBurst+random.IntN(1<<20), 0
		}
		buffer := 1 + random.IntN(16<<10)
		for ; size >= buffer; size -= buffer {
			if seen.note(buffer, false); seen.worthWaiting() {
				t.Fatalf("it waits with %d bytes at hand", size-buffer)
			}
		}
		if seen.note(size, true); seen.worthWaiting() != (small >= trickleBursts) {
			t.Fatalf("after %d small bursts, waiting is %t", small, seen.worthWaiting())
		} else if seen.worthWaiting() {
			waits++
		}
	}
	if waits == 0 {
		t.Error("it never waited")
	}
}
