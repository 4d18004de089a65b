package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"

	"al.essio.dev/pkg/shellescape"
	"github.com/mattn/go-isatty"

	"hutch/internal/client"
	"hutch/internal/dashboard"
	"hutch/internal/datadir"
)

type envCommand struct{}

func (envCommand) Help() string {
	return `Use it as: eval "$(sudo hutch env)"`
}

func (envCommand) Run(ctx context.Context, dir datadir.Dir) error {
	address, err := dir.AwaitServer(ctx)
	if err != nil {
		return err
	}
	key, err := dir.APIKey()
	if err != nil {
		return err
	}
	err = local(address, key).Call(ctx, http.MethodGet, "/teams", nil, nil)
	if client.Refused(err, http.StatusUnauthorized) {
		return errors.New("the key that this command prints was revoked: the server makes another when it next starts, and `hutch keys create` makes one now")
	}
	// Any other failure says nothing against the key: the server may be in
	// another network namespace.
	_, err = fmt.Print(exports(address, shellescape.Quote(key)))
	return err
}

// exports sets every URL, since a client sends what it lacks one for to E2B's cloud.
func exports(address datadir.Address, quotedKey string) string {
	return fmt.Sprintf(`export E2B_API_URL=%[1]s
export E2B_SANDBOX_URL=%[1]s
export E2B_VOLUME_API_URL=%[1]s
export E2B_DOMAIN=%[2]s
export E2B_API_KEY=%[3]s
`, shellescape.Quote(address.URL), shellescape.Quote(address.Domain), quotedKey)
}

// printWelcome shows the key only on a terminal. Anything else is a log, which
// gets a command that reads it.
func printWelcome(dir datadir.Dir, address datadir.Address) error {
	key, err := dir.APIKey()
	if err != nil {
		return err
	}
	if !isatty.IsTerminal(os.Stdout.Fd()) {
		key = fmt.Sprintf("$(cat %[1]s 2>/dev/null || sudo cat %[1]s)", shellescape.Quote(dir.APIKeyPath()))
	}
	fmt.Printf("\nHutch is ready at %s. Paste this where you run an E2B SDK or its CLI:\n\n%s\n", address.URL, exports(address, key))
	fmt.Printf("The dashboard is at %s. Sign in with that key.\n\n", address.URL+dashboard.Path)
	return nil
}
