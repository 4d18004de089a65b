package main

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"time"

	"hutch/internal/datadir"
	"hutch/internal/gen/adminapi"
)

type teamsCommand struct {
	Create createTeamCommand `cmd:"" help:"Make a team. Give it a key with 'hutch keys create TEAM'."`
	List   listTeamsCommand  `cmd:"" aliases:"ls" default:"1" help:"List the teams."`
	Quota  quotaCommand      `cmd:"" help:"Change a team's limits."`
	Revoke revokeTeamCommand `cmd:"" help:"Revoke all of a team's keys, and remove the team if it owns nothing."`

	JSON bool `help:"Print JSON instead of a table."`
}

type quotaFlags struct {
	MaxRunning  *int           `placeholder:"N" help:"The most sandboxes running at once; 0 for no limit."`
	MaxTotal    *int           `placeholder:"N" help:"The most sandboxes, paused ones included; 0 for no limit."`
	MaxLifetime *time.Duration `placeholder:"DURATION" help:"The longest run from a create or a resume, such as 24h; 0 for no limit."`
}

func (f quotaFlags) quota() *adminapi.Quota {
	quota := &adminapi.Quota{MaxRunning: f.MaxRunning, MaxTotal: f.MaxTotal}
	if f.MaxLifetime != nil {
		quota.MaxLifetime = new(int64(math.Ceil(f.MaxLifetime.Seconds())))
	}
	return quota
}

type createTeamCommand struct {
	Name   string     `arg:"" help:"Lower-case letters, digits, '-' and '_'."`
	Limits quotaFlags `embed:""`
}

func (c *createTeamCommand) Run(ctx context.Context, dir datadir.Dir, teams *teamsCommand) error {
	var team adminapi.Team
	if err := callAdmin(ctx, dir, http.MethodPost, "/teams", adminapi.NewTeam{Name: c.Name, Quota: c.Limits.quota()}, &team); err != nil {
		return err
	}
	return teams.print(team)
}

type listTeamsCommand struct{}

func (listTeamsCommand) Run(ctx context.Context, dir datadir.Dir, teams *teamsCommand) error {
	var all []adminapi.Team
	if err := callAdmin(ctx, dir, http.MethodGet, "/teams", nil, &all); err != nil {
		return err
	}
	return teams.print(all...)
}

type quotaCommand struct {
	Team   string     `arg:"" help:"Its name or id."`
	Limits quotaFlags `embed:""`
}

func (c *quotaCommand) Run(ctx context.Context, dir datadir.Dir, teams *teamsCommand) error {
	var team adminapi.Team
	if err := callAdmin(ctx, dir, http.MethodPatch, teamPath(c.Team), c.Limits.quota(), &team); err != nil {
		return err
	}
	return teams.print(team)
}

type revokeTeamCommand struct {
	Team string `arg:"" help:"Its name or id."`
}

func (c *revokeTeamCommand) Run(ctx context.Context, dir datadir.Dir, teams *teamsCommand) error {
	var revoked adminapi.RevokedTeam
	if err := callAdmin(ctx, dir, http.MethodDelete, teamPath(c.Team), nil, &revoked); err != nil {
		return err
	}
	switch {
	case teams.JSON:
		return printJSON(revoked)
	case revoked.Removed:
		fmt.Printf("Removed %s and its keys.\n", c.Team)
	default:
		fmt.Printf("Revoked the keys of %s. The team stays, with the sandboxes and data that it owns.\n", c.Team)
	}
	return nil
}

func (c *teamsCommand) print(teams ...adminapi.Team) error {
	return printList(teams, listFlags{JSON: c.JSON}, "NAME\tID\tMAX RUNNING\tMAX TOTAL\tMAX LIFETIME\tCREATED", func(team adminapi.Team) []any {
		lifetime := time.Duration(*team.Quota.MaxLifetime) * time.Second
		return []any{team.Name, team.ID,
			limitCell(*team.Quota.MaxRunning), limitCell(*team.Quota.MaxTotal), limitCell(lifetime), team.CreatedAt.Local().Format(time.DateTime)}
	})
}

func limitCell[T int | time.Duration](value T) string {
	if value == 0 {
		return "-"
	}
	return fmt.Sprint(value)
}

func teamPath(team string) string {
	return "/teams/" + url.PathEscape(team)
}
