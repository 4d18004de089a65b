package volumefs

// gVisor generates these methods for its own types, with a tool that its Go
// module lacks. A field that saved does not list is zero after a restore.

import (
	"context"
	"strconv"

	"gvisor.dev/gvisor/pkg/state"
)

func init() {
	for _, t := range []state.StructType{new(Type), new(filesystem), new(dentry), new(identity), new(deletedFile), new(file), new(heldLock), new(span)} {
		state.RegisterStruct(t)
	}
}

// slots numbers the fields. Only the engine that wrote a state reads it, so they need no names.
func slots(fields []any) (names []string) {
	for i := range fields {
		names = append(names, strconv.Itoa(i))
	}
	return names
}

func save(sink state.Sink, fields []any) {
	for i, field := range fields {
		sink.Save(i, field)
	}
}

func load(source state.Source, fields []any) {
	for i, field := range fields {
		source.Load(i, field)
	}
}

func (*Type) StateTypeName() string                   { return "volumefs.Type" }
func (*Type) StateFields() []string                   { return nil }
func (*Type) StateSave(state.Sink)                    {}
func (*Type) StateLoad(context.Context, state.Source) {}

func (fs *filesystem) saved() []any {
	return []any{&fs.vfsfs, &fs.volumeID, &fs.devMinor, &fs.root, &fs.locks, &fs.dentries, &fs.files}
}
func (*filesystem) StateTypeName() string                             { return "volumefs.filesystem" }
func (*filesystem) StateFields() []string                             { return slots(new(filesystem).saved()) }
func (fs *filesystem) StateSave(to state.Sink)                        { save(to, fs.saved()) }
func (fs *filesystem) StateLoad(_ context.Context, from state.Source) { load(from, fs.saved()) }

func (d *dentry) saved() []any {
	return []any{&d.vfsd, &d.fs, &d.fileType, &d.watches, &d.id, &d.refs, &d.parent, &d.name, &d.children, &d.savedPath, &d.savedDeleted}
}
func (*dentry) StateTypeName() string                            { return "volumefs.dentry" }
func (*dentry) StateFields() []string                            { return slots(new(dentry).saved()) }
func (d *dentry) StateSave(to state.Sink)                        { save(to, d.saved()) }
func (d *dentry) StateLoad(_ context.Context, from state.Source) { load(from, d.saved()) }

func (i *identity) saved() []any {
	return []any{&i.ino, &i.born}
}
func (*identity) StateTypeName() string                            { return "volumefs.identity" }
func (*identity) StateFields() []string                            { return slots(new(identity).saved()) }
func (i *identity) StateSave(to state.Sink)                        { save(to, i.saved()) }
func (i *identity) StateLoad(_ context.Context, from state.Source) { load(from, i.saved()) }

func (f *deletedFile) saved() []any {
	return []any{&f.content, &f.mode, &f.owner, &f.group}
}
func (*deletedFile) StateTypeName() string                            { return "volumefs.deletedFile" }
func (*deletedFile) StateFields() []string                            { return slots(new(deletedFile).saved()) }
func (f *deletedFile) StateSave(to state.Sink)                        { save(to, f.saved()) }
func (f *deletedFile) StateLoad(_ context.Context, from state.Source) { load(from, f.saved()) }

func (f *file) saved() []any {
	return []any{&f.vfsfd, &f.dentry, &f.pages, &f.savedOffset, &f.mappings}
}
func (*file) StateTypeName() string                            { return "volumefs.file" }
func (*file) StateFields() []string                            { return slots(new(file).saved()) }
func (f *file) StateSave(to state.Sink)                        { save(to, f.saved()) }
func (f *file) StateLoad(_ context.Context, from state.Source) { load(from, f.saved()) }

func (l *heldLock) saved() []any {
	return []any{&l.owner, &l.dentry, &l.flock, &l.spans, &l.savedStamp, &l.lost}
}
func (*heldLock) StateTypeName() string                            { return "volumefs.heldLock" }
func (*heldLock) StateFields() []string                            { return slots(new(heldLock).saved()) }
func (l *heldLock) StateSave(to state.Sink)                        { save(to, l.saved()) }
func (l *heldLock) StateLoad(_ context.Context, from state.Source) { load(from, l.saved()) }

func (s *span) saved() []any {
	return []any{&s.start, &s.end, &s.exclusive}
}
func (*span) StateTypeName() string                            { return "volumefs.span" }
func (*span) StateFields() []string                            { return slots(new(span).saved()) }
func (s *span) StateSave(to state.Sink)                        { save(to, s.saved()) }
func (s *span) StateLoad(_ context.Context, from state.Source) { load(from, s.saved()) }
