package gvisor

import (
	"errors"
	"fmt"
	"io"

	"hutch/internal/engine/order"
	"hutch/internal/engine/pack"
)

// packed is the guest's memory or its disk, as it was last saved or restored.
type packed struct {
	// mapPart is the part of a state that says where the pages lie.
	mapPart pack.Part
	last    pack.Map
}

func packName(id pack.ID) string { return fmt.Sprintf("%s%x", order.PackPrefix, id) }

// open gives the pages of the state that the guest starts from, and calls loaded when they are all in.
func (p *packed) open(r *request, saved savedParts, loaded func()) (*pagesReader, error) {
	stored, err := io.ReadAll(saved.open(p.mapPart))
	if err != nil {
		return nil, err
	}
	if p.last, err = pack.ParseMap(stored); err != nil {
		return nil, err
	}
	reader, packs := &pagesReader{closed: loaded}, map[pack.ID]io.ReaderAt{}
	for id := range p.last.Use() {
		one, err := r.files(packName(id))
		if err != nil {
			return nil, err
		}
		if file := one.take(packName(id)); file != nil {
			packs[id], reader.packs = file, append(reader.packs, file)
		}
	}
	reader.pages, err = pack.NewReader(p.last, packs)
	return reader, err
}

// save gives write a place for the pages, and then records where they went.
func (p *packed) save(r *request, bundle *pack.BundleWriter, write func(*pagesWriter) error) error {
	sizes := map[pack.ID]int64{}
	for id := range p.last.Use() {
		sizes[id] = r.Packs[packName(id)]
	}
	fresh := &packFiles{}
	defer func() { _ = fresh.close() }()
	packs := pack.NewWriter(p.last, sizes, func(id pack.ID) (io.Writer, error) {
		one, err := r.files(packName(id))
		if err != nil {
			return nil, err
		}
		file := newPackFile(one.take(packName(id)))
		*fresh = append(*fresh, file)
		return file, nil
	})
	if err := write(&pagesWriter{packs: packs, fresh: fresh}); err != nil {
		return err
	}
	saved, err := packs.Finish()
	if err := errors.Join(err, fresh.close()); err != nil {
		return err
	}
	stored, err := saved.Bytes()
	if err != nil {
		return err
	}
	for id := range saved.Use() {
		if sizes[id] > 0 {
			r.outcome.Keeps = append(r.outcome.Keeps, packName(id))
		}
	}
	p.last = saved
	_, err = bundle.Part(p.mapPart).Write(stored)
	return err
}
