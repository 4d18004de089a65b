package template

import (
	"cmp"
	"regexp"
	"strings"
)

const (
	// maxExpanded is the most that Linux lets one variable hold.
	maxExpanded = 128 << 10
	maxNesting  = 16
	maxPattern  = 1024
)

// variable matches \$, $NAME, ${NAME}, and ${NAME up to the end of an operator.
var variable = regexp.MustCompile(`\\\$|\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)(?:\}|(:?[-+?]|##?|%%?|//?))`)

// expand replaces variables as a Dockerfile does. With keepUnknown, one that is
// not set stays as it was written, because it may be part of a file's name.
func expand(text string, env map[string]string, keepUnknown bool) (string, error) {
	e := expansion{env: env, keepUnknown: keepUnknown, size: len(text)}
	expanded := e.word(text, 0)
	if e.size > maxExpanded {
		return "", invalid("%.50q expands to more than %d KiB", text, maxExpanded>>10)
	}
	return expanded, e.err
}

// An expansion stops at its first error, or once it has handled too many bytes.
type expansion struct {
	env         map[string]string
	keepUnknown bool
	size        int
	err         error
}

func (e *expansion) word(text string, depth int) string {
	if depth > maxNesting {
		e.err = invalid("variables are nested more than %d deep", maxNesting)
	}
	var out strings.Builder
	for e.err == nil && e.size <= maxExpanded {
		m := variable.FindStringSubmatch(text)
		if m == nil {
			break
		}
		before, rest, _ := strings.Cut(text, m[0])
		name, operator := m[1]+m[2], m[3]
		value, isSet := e.env[name]
		e.size += len(value)
		switch {
		case name == "":
			value = "$"
		case operator != "":
			end := closingBrace(rest)
			if end < 0 {
				return out.String() + text
			}
			value, rest = e.operate(name, operator, rest[:end], depth+1), rest[end+1:]
		case e.keepUnknown && !isSet:
			value = m[0]
		}
		out.WriteString(before + value)
		text = rest
	}
	return out.String() + text
}

// closingBrace finds the end of the ${ that text follows, or gives -1.
func closingBrace(text string) int {
	for i, open := 0, 1; i < len(text); i++ {
		switch {
		case text[i] == '\\':
			i++
		case strings.HasPrefix(text[i:], "${"):
			open++
		case text[i] == '}':
			if open--; open == 0 {
				return i
			}
		}
	}
	return -1
}

var unescapedSlash = regexp.MustCompile(`^((?:[^\\/]|\\.)*)/`)

func (e *expansion) operate(name, operator, operand string, depth int) string {
	value, present := e.env[name]
	operator, emptyIsAbsent := strings.CutPrefix(operator, ":")
	present = present && (value != "" || !emptyIsAbsent)
	switch {
	case operator == "-" && !present, operator == "+" && present:
		return e.word(operand, depth)
	case operator == "?" && !present:
		e.err = invalid("%s: %.200s", name, cmp.Or(operand, "it must be set"))
		return ""
	case operator == "-", operator == "+", operator == "?":
		return value
	}
	replacement := ""
	if m := unescapedSlash.FindStringSubmatch(operand); m != nil && operator[0] == '/' {
		operand, replacement = m[1], e.word(operand[len(m[0]):], depth)
	}
	return e.substitute(value, operator, e.word(operand, depth), replacement)
}

var (
	globToken = regexp.MustCompile(`(?s)\\?.`)
	// In each form, PATTERN is where the pattern goes. What the groups match is kept.
	substitutions = map[string]struct{ form, star string }{
		"#": {`^PATTERN`, `.*?`}, "##": {`^PATTERN`, `.*`},
		"%": {`^(.*)PATTERN$`, `.*`}, "%%": {`PATTERN$`, `.*`},
		"/": {`^(.*?)PATTERN`, `.*`}, "//": {`PATTERN`, `.*`},
	}
)

// substitute replaces the part of value that an operator and its pattern select.
func (e *expansion) substitute(value, operator, pattern, replacement string) string {
	if len(pattern) > maxPattern {
		e.err = invalid("the pattern %.50q is longer than %d bytes", pattern, maxPattern)
	}
	if e.err != nil || pattern == "" {
		return value
	}
	how := substitutions[operator]
	body := globToken.ReplaceAllStringFunc(strings.ToValidUTF8(pattern, "\uFFFD"), func(token string) string {
		switch token {
		case "*":
			return how.star
		case "?":
			return "."
		case `\`:
			return `\\`
		}
		return regexp.QuoteMeta(strings.TrimPrefix(token, `\`))
	})
	selected := regexp.MustCompile("(?s)" + strings.Replace(how.form, "PATTERN", body, 1))
	if e.size += len(selected.FindAllStringIndex(value, -1)) * len(replacement); e.size > maxExpanded {
		return ""
	}
	return selected.ReplaceAllString(value, "${1}"+strings.ReplaceAll(replacement, "$", "$$"))
}
