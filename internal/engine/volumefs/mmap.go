package volumefs

import (
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
)

// ConfigureMMap implements vfs.FileDescriptionImpl. The pages are the host's
// own, so all sandboxes share them.
func (f *file) ConfigureMMap(_ context.Context, opts *memmap.MMapOpts) error {
	if f.dentry.isDir() {
		return linuxerr.ENODEV
	}
	return vfs.GenericConfigureMMap(&f.vfsfd, f, opts)
}

// AddMapping implements memmap.Mappable.
func (f *file) AddMapping(_ context.Context, space memmap.MappingSpace, addresses hostarch.AddrRange, offset uint64, writable bool) error {
	f.pages.AddMapping(addresses, offset)
	f.mappingsMu.Lock()
	defer f.mappingsMu.Unlock()
	f.mappings.AddMapping(space, addresses, offset, writable)
	return nil
}

// RemoveMapping implements memmap.Mappable.
func (f *file) RemoveMapping(_ context.Context, space memmap.MappingSpace, addresses hostarch.AddrRange, offset uint64, writable bool) {
	f.pages.RemoveMapping(addresses, offset)
	f.mappingsMu.Lock()
	defer f.mappingsMu.Unlock()
	f.mappings.RemoveMapping(space, addresses, offset, writable)
}

// CopyMapping implements memmap.Mappable.
func (f *file) CopyMapping(ctx context.Context, space memmap.MappingSpace, _, to hostarch.AddrRange, offset uint64, writable bool) error {
	return f.AddMapping(ctx, space, to, offset, writable)
}

// Translate implements memmap.Mappable.
func (f *file) Translate(ctx context.Context, _, optional memmap.MappableRange, _ hostarch.AccessType) ([]memmap.Translation, error) {
	if err := f.enter(ctx); err != nil {
		return nil, &memmap.BusError{Err: err}
	}
	return []memmap.Translation{{Source: optional, File: &f.pages, Offset: optional.Start, Perms: hostarch.AnyAccess}}, nil
}

// MayUseHugepages implements memmap.Mappable.
func (*file) MayUseHugepages() bool { return false }

// InvalidateUnsavable implements memmap.Mappable.
func (f *file) InvalidateUnsavable(context.Context) error {
	f.mappingsMu.Lock()
	defer f.mappingsMu.Unlock()
	f.mappings.InvalidateAll(memmap.InvalidateOpts{})
	return nil
}
