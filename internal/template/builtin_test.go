package template

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"hutch/internal/sandbox"
)

func TestACreateIsToldOfAnInstallBeforeTheSDKGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const sdkTimeout = time.Minute
		s, ref := new(Service), sandbox.Ref{Name: codeInterpreter.name}
		s.installing.Store(ref.Name, true)
		s.making.DoChan(ref.Name, func() (any, error) {
			time.Sleep(5 * sdkTimeout)
			return "made", nil
		})
		began := time.Now()
		err := s.provideForCreate(t.Context(), ref)
		if !errors.Is(err, sandbox.ErrBeingMade) || !strings.Contains(err.Error(), "first use") || time.Since(began) >= sdkTimeout {
			t.Errorf("after %s: %v", time.Since(began), err)
		}
		s.installing.Delete(ref.Name)
		if err := s.provideForCreate(t.Context(), ref); err != nil {
			t.Errorf("with the packages in: %v", err)
		}
	})
}
