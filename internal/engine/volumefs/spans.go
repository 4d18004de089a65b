package volumefs

// span is a locked range of bytes, from start up to end.
type span struct {
	start, end uint64
	exclusive  bool
}

// without returns what is left of spans outside cut.
func without(spans []span, cut span) (left []span) {
	for _, s := range spans {
		if s.start < cut.start {
			left = append(left, span{s.start, min(s.end, cut.start), s.exclusive})
		}
		if s.end > cut.end {
			left = append(left, span{max(s.start, cut.end), s.end, s.exclusive})
		}
	}
	return left
}
