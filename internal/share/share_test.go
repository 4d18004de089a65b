package share

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"
)

func takeAll(p *Pool, names ...string) (taken int64) {
	for p.Take(1, names...) {
		taken++
	}
	return taken
}

func TestTheGreedyLeaveRoom(t *testing.T) {
	teams := NewPool(1024)
	for i, want := range []int64{768, 192, 48, 12} {
		if got := takeAll(teams, fmt.Sprint(i)); got != want {
			t.Errorf("team %d got %d, want %d", i, got, want)
		}
	}
	nested := NewPool(1024)
	if got := [...]int64{takeAll(nested, "a", "1"), takeAll(nested, "a", "2"), takeAll(nested, "b", "3")}; got != [...]int64{576, 144, 171} {
		t.Errorf("two sandboxes of a team, and one of another, got %v", got)
	}
}

func TestAPoolKeepsItsBooks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const size = 1000
		type loan struct {
			amount int64
			names  []string
		}
		pool, loans, used := NewPool(size), []loan{}, int64(0)
		giveBack := func(*rapid.T) {
			if len(loans) > 0 {
				pool.Give(loans[0].amount, loans[0].names...)
				used, loans = used-loans[0].amount, loans[1:]
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"give": giveBack,
			"take": func(t *rapid.T) {
				box := rapid.IntRange(0, 5).Draw(t, "sandbox")
				l := loan{rapid.Int64Range(1, 2*size).Draw(t, "amount"), []string{fmt.Sprint(box / 2), fmt.Sprint(box)}}
				if pool.Take(l.amount, l.names...) {
					used, loans = used+l.amount, append(loans, l)
				}
			},
			"": func(t *rapid.T) {
				if pool.Used() != used || used >= size {
					t.Fatalf("%d of %d are lent, and the pool says %d", used, size, pool.Used())
				}
			},
		})
		for len(loans) > 0 {
			giveBack(t)
		}
		if len(pool.held) > 0 {
			t.Fatalf("holders with nothing are remembered: %v", pool.held)
		}
	})
}
