package files

import (
	"sync"
	"sync/atomic"
	"testing"

	"hutch/internal/agent/account"
)

func TestNoAnswerOfSudoIsOlderThanItsQuestion(t *testing.T) {
	var allowed atomic.Bool
	allowed.Store(true)
	asking, answer := make(chan struct{}, 100), make(chan struct{})
	canSudo := shareAnswers(func(who *account.Account) bool {
		yes := allowed.Load() || who.UID == 2
		asking <- struct{}{}
		<-answer
		return yes
	})
	var requests sync.WaitGroup
	expect := func(uid uint32, want bool) {
		requests.Go(func() {
			if canSudo(&account.Account{UID: uid}) != want {
				t.Errorf("account %d was not told %v", uid, want)
			}
		})
	}
	expect(1, true)
	<-asking
	allowed.Store(false)
	for range 20 {
		expect(1, false)
		expect(2, true)
	}
	close(answer)
	requests.Wait()
}
