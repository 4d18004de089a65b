package volumefs

import (
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
)

// step resolves one component from d and returns the result with a reference.
// After a symbolic link that is d again, and rp holds the link's target.
func (d *dentry) step(ctx context.Context, rp *vfs.ResolvingPath) (*dentry, error) {
	if !d.isDir() {
		return nil, linuxerr.ENOTDIR
	}
	name := rp.Component()
	// A process can still leave a directory that a restore did not find.
	if d.fd != noFD || name != ".." {
		if err := d.permits(rp.Credentials(), vfs.MayExec); err != nil {
			return nil, err
		}
	}
	if name == "." || name == ".." {
		return d.stepDots(ctx, rp)
	}
	child, err := d.child(ctx, name)
	if err != nil {
		return nil, err
	}
	if err := rp.CheckMount(ctx, &child.vfsd); err != nil {
		child.DecRef(ctx)
		return nil, err
	}
	if child.fileType != linux.ModeSymlink || !rp.ShouldFollowSymlink() {
		rp.Advance()
		return child, nil
	}
	defer child.DecRef(ctx)
	target, err := readlink(child.fd, "")
	if err == nil {
		_, err = rp.HandleSymlink(target)
	}
	if err != nil {
		return nil, err
	}
	d.IncRef()
	return d, nil
}

// stepDots goes by the guest's own tree, so ".." never reaches the host.
func (d *dentry) stepDots(ctx context.Context, rp *vfs.ResolvingPath) (*dentry, error) {
	atRoot := true
	if rp.Component() == ".." {
		var err error
		if atRoot, err = rp.CheckRoot(ctx, &d.vfsd); err != nil {
			return nil, err
		}
	}
	next := d
	d.fs.treeMu.Lock()
	if !atRoot && d.parent != nil {
		next = d.parent
	}
	next.refs++
	d.fs.treeMu.Unlock()
	if next != d {
		if err := rp.CheckMount(ctx, &next.vfsd); err != nil {
			next.DecRef(ctx)
			return nil, err
		}
	}
	rp.Advance()
	return next, nil
}

// walk steps from d until done, and returns where it ends with a reference.
func (d *dentry) walk(ctx context.Context, rp *vfs.ResolvingPath, done func() bool) (*dentry, error) {
	if err := d.fs.enter(ctx); err != nil {
		return nil, err
	}
	d.IncRef()
	for !done() {
		next, err := d.step(ctx, rp)
		d.DecRef(ctx)
		if err != nil {
			return nil, err
		}
		d = next
	}
	return d, nil
}

func start(rp *vfs.ResolvingPath) *dentry { return rp.Start().Impl().(*dentry) }

// at calls use with the file that rp names.
func at[T any](ctx context.Context, rp *vfs.ResolvingPath, use func(*dentry) (T, error)) (none T, _ error) {
	d, err := start(rp).walk(ctx, rp, rp.Done)
	if err != nil {
		return none, err
	}
	defer d.DecRef(ctx)
	if rp.MustBeDir() && !d.isDir() {
		return none, linuxerr.ENOTDIR
	}
	return use(d)
}

// changeAt is at for a call that writes.
func changeAt(ctx context.Context, rp *vfs.ResolvingPath, change func(*dentry) error) error {
	_, err := at(ctx, rp, func(d *dentry) (any, error) {
		return nil, writing(rp, func() error { return change(d) })
	})
	return err
}

func writing(rp *vfs.ResolvingPath, write func() error) error {
	if err := rp.Mount().CheckBeginWrite(); err != nil {
		return err
	}
	defer rp.Mount().EndWrite()
	return write()
}

// walkToParent returns, with a reference, the directory of rp's last component.
func (d *dentry) walkToParent(ctx context.Context, rp *vfs.ResolvingPath) (*dentry, error) {
	dir, err := d.walk(ctx, rp, rp.Final)
	if err == nil && !dir.isDir() {
		dir.DecRef(ctx)
		return nil, linuxerr.ENOTDIR
	}
	return dir, err
}

// inParent calls use with rp's last component and its directory. A path that
// ends in no proper name gives the error unnamed.
func inParent(ctx context.Context, rp *vfs.ResolvingPath, unnamed error, use func(dir *dentry, name string) error) error {
	if rp.Done() {
		return unnamed
	}
	dir, err := start(rp).walkToParent(ctx, rp)
	if err != nil {
		return err
	}
	defer dir.DecRef(ctx)
	if err := dir.permits(rp.Credentials(), vfs.MayExec); err != nil {
		return err
	}
	if name := rp.Component(); name != "." && name != ".." {
		return use(dir, name)
	}
	return unnamed
}

// GetDentryAt implements vfs.FilesystemImpl.
func (*filesystem) GetDentryAt(ctx context.Context, rp *vfs.ResolvingPath, opts vfs.GetDentryOptions) (*vfs.Dentry, error) {
	// A mount must be found, to be unmounted, even if its volume is gone.
	if d := start(rp); rp.Done() && d == d.fs.root && !opts.CheckSearchable {
		d.IncRef()
		return &d.vfsd, nil
	}
	return at(ctx, rp, func(d *dentry) (*vfs.Dentry, error) {
		if opts.CheckSearchable {
			if !d.isDir() {
				return nil, linuxerr.ENOTDIR
			}
			if err := d.permits(rp.Credentials(), vfs.MayExec); err != nil {
				return nil, err
			}
		}
		d.IncRef()
		return &d.vfsd, nil
	})
}

// GetParentDentryAt implements vfs.FilesystemImpl.
func (*filesystem) GetParentDentryAt(ctx context.Context, rp *vfs.ResolvingPath) (*vfs.Dentry, error) {
	dir, err := start(rp).walkToParent(ctx, rp)
	if err != nil {
		return nil, err
	}
	return &dir.vfsd, nil
}
