package certs

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// libraryLog passes certmagic's log to the server's. What certmagic calls
// information is detail here, and its debug lines hold whole ACME messages.
func libraryLog() *zap.Logger { return zap.New(slogCore{}) }

type slogCore struct{ fields []zapcore.Field }

func (slogCore) Enabled(level zapcore.Level) bool { return level >= zapcore.InfoLevel }
func (slogCore) Sync() error                      { return nil }

func (c slogCore) With(fields []zapcore.Field) zapcore.Core {
	return slogCore{slices.Concat(c.fields, fields)}
}

func (c slogCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !c.Enabled(entry.Level) {
		return checked
	}
	return checked.AddCore(entry, c)
}

func (c slogCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	encoded := zapcore.NewMapObjectEncoder()
	for _, field := range slices.Concat(c.fields, fields) {
		field.AddTo(encoded)
	}
	var attrs []slog.Attr
	for _, key := range slices.Sorted(maps.Keys(encoded.Fields)) {
		attrs = append(attrs, slog.Any(key, encoded.Fields[key]))
	}
	level := slog.LevelDebug
	if entry.Level >= zapcore.WarnLevel {
		level = slog.LevelWarn
	}
	slog.LogAttrs(context.Background(), level, "ACME: "+entry.Message, attrs...)
	return nil
}
