package sandbox

import (
	"crypto/rand"
	"strings"
)

// IDLength is the length of every id, at five random bits a character.
const IDLength = 21

// NewID returns an unguessable id that matches [a-z0-9]+.
func NewID() string { return strings.ToLower(rand.Text()[:IDLength]) }
