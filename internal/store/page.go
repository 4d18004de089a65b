package store

import (
	"context"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"hutch/internal/sandbox"
)

// listing builds a query whose rows are ordered by a time and then a unique key.
// A page begins after a position in that order, so pages neither skip nor repeat
// when rows come and go.
type listing struct {
	selection   string
	time, key   string
	oldestFirst bool

	conditions []string
	args       []any
}

// where adds a condition, with a ? for each argument.
func (l *listing) where(condition string, args ...any) {
	for _, arg := range args {
		l.args = append(l.args, arg)
		condition = strings.Replace(condition, "?", "$"+strconv.Itoa(len(l.args)), 1)
	}
	l.conditions = append(l.conditions, condition)
}

// whereAny adds a condition whose one ? stands for a list, unless that is empty.
func whereAny[Text ~string](l *listing, condition string, values []Text) {
	if len(values) == 0 {
		return
	}
	args := make([]any, len(values))
	for i, value := range values {
		args[i] = string(value)
	}
	l.where(strings.Replace(condition, "?", "?"+strings.Repeat(", ?", len(args)-1), 1), args...)
}

// listPage returns one page, and the token of the next if there is one.
func listPage[T any](
	ctx context.Context, q reader, l *listing, page sandbox.Page,
	scan func(scanner) (T, error), position func(T) (time.Time, string),
) ([]T, string, error) {
	beyond, direction := "<", "DESC"
	if l.oldestFirst {
		beyond, direction = ">", "ASC"
	}
	if page.Token != "" {
		at, key, err := parseToken(page.Token)
		if err != nil {
			return nil, "", err
		}
		l.where(fmt.Sprintf("(%s, %s) %s (?, ?)", l.time, l.key, beyond), at, key)
	}
	query := fmt.Sprintf("%s WHERE %s ORDER BY %s %s, %s %[4]s",
		l.selection, strings.Join(l.conditions, " AND "), l.time, direction, l.key)
	if page.Limit > 0 {
		query += " LIMIT " + strconv.Itoa(page.Limit+1)
	}
	items, err := all(ctx, q, scan, query, l.args...)
	if err != nil || page.Limit <= 0 || len(items) <= page.Limit {
		return items, "", err
	}
	at, key := position(items[page.Limit-1])
	return items[:page.Limit], base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, "%d %s", micros(at), key)), nil
}

func parseToken(token string) (at int64, key string, err error) {
	text, decodeErr := base64.RawURLEncoding.DecodeString(token)
	number, key, _ := strings.Cut(string(text), " ")
	at, err = strconv.ParseInt(number, 10, 64)
	// PostgreSQL fails a query whose text has a NUL or is not UTF-8.
	if decodeErr != nil || err != nil || key == "" || !utf8.ValidString(key) || strings.ContainsRune(key, 0) {
		return 0, "", sandbox.Errorf(sandbox.ErrInvalid, "the next token is not one that a list returned")
	}
	return at, key, nil
}
