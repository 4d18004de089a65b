package sandbox

import (
	"regexp"
	"strings"
	"unicode"
)

// A HeaderPart is a piece of a rule's header value. One field is set.
type HeaderPart struct {
	Text string
	// Secret and Token are names, whose values are filled in outside the guest.
	Secret, Token string
}

const placeholderPrefix = "${e2b."

var placeholder = regexp.MustCompile(`^\$\{e2b\.(?:secrets\.([^{}]+)|identity\.tokens\.([^{}]+))\}`)

// ParseHeaderValue splits a value at its placeholders. A misspelt one is an error,
// since it would otherwise be sent as a credential.
func ParseHeaderValue(value string) (parts []HeaderPart, err error) {
	for value != "" {
		text, _, found := strings.Cut(value, placeholderPrefix)
		if text != "" {
			parts = append(parts, HeaderPart{Text: text})
		}
		if !found {
			break
		}
		match := placeholder.FindStringSubmatch(value[len(text):])
		if match == nil {
			return nil, Errorf(ErrInvalid, "a placeholder must be ${e2b.secrets.NAME} or ${e2b.identity.tokens.NAME}")
		}
		parts = append(parts, HeaderPart{Secret: match[1], Token: match[2]})
		value = value[len(text)+len(match[0]):]
	}
	return parts, nil
}

// MaxPlaceholderName is the most bytes in the name of a secret or an identity token.
const MaxPlaceholderName = 128

// ValidatePlaceholderName refuses a name that no placeholder could hold.
func ValidatePlaceholderName(what, name string) error {
	if name == "" || len(name) > MaxPlaceholderName || strings.ContainsAny(name, "{}") || strings.ContainsFunc(name, unicode.IsControl) {
		return Errorf(ErrInvalid, "the name of %s must be 1 to %d bytes, with no braces or control characters", what, MaxPlaceholderName)
	}
	return nil
}
