package api

import (
	"hutch/internal/gen/sandboxesapi"
	"hutch/internal/sandbox"
)

// parseNetworkSettings reads the network options of a create into settings.
func parseNetworkSettings(body *sandboxesapi.CreateRequest, settings *sandbox.Settings) error {
	switch {
	case len(body.Network) > 0:
		return notImplemented("network")
	case len(body.Iam) > 0:
		return notImplemented("iam")
	}
	settings.Network.Egress.AllowInternet = body.AllowInternetAccess
	return nil
}

// describeNetwork is the network field of a sandbox's details.
func describeNetwork(sandbox.Network) any {
	return nil
}
