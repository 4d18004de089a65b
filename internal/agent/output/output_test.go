package output

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

var small = limits{perChannel: 4 * blockSize, blocks: 9, window: 2 * blockSize, patience: 5 * time.Second}

// pattern is the bytes from one offset to another of a stream that does not
// repeat itself at any multiple of a block.
func pattern(seed int, from, to uint64) []byte {
	data := make([]byte, to-from)
	for i := range data {
		data[i] = byte((from + uint64(i) + uint64(seed)*7) % 251)
	}
	return data
}

// The model keeps only lengths: what a stream holds follows from pattern.
type modelLog struct {
	*Log
	seed          int
	written, sent Offsets
	closed        bool
}

type modelReader struct {
	*Reader
	log      *modelLog
	at       Offsets
	previous Chunk
	// whole is set if everything from the reader's start was kept when it attached.
	whole bool
}

func TestAgainstModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		store := newStore(small)
		var logs []*modelLog
		for i := range 3 {
			logs = append(logs, &modelLog{Log: store.NewLog(), seed: 2 * i})
		}
		var readers []*modelReader
		anyLog := rapid.SampledFrom(logs)
		anyReader := func(t *rapid.T) *modelReader {
			if len(readers) == 0 {
				t.Skip()
			}
			return readers[rapid.IntRange(0, len(readers)-1).Draw(t, "reader")]
		}
		detach := func(r *modelReader) {
			r.Close()
			readers = slices.DeleteFunc(readers, func(other *modelReader) bool { return other == r })
		}

		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				log, id := anyLog.Draw(t, "log"), Channel(rapid.IntRange(0, 1).Draw(t, "channel"))
				held := slices.ContainsFunc(readers, func(r *modelReader) bool {
					return r.log == log && r.whole && log.written[id]-r.at[id] >= small.window
				})
				if log.heldBack(id) != held {
					t.Fatalf("the writer is held back: %v, want %v", !held, held)
				}
				if held || log.closed {
					t.Skip()
				}
				kept, used := log.channels[id].start, store.used
				end := log.written[id] + rapid.Uint64Range(1, 2*blockSize).Draw(t, "size")
				log.Write(id, pattern(log.seed+int(id), log.written[id], end))
				log.written[id] = end
				if start := log.channels[id].start; used+2 <= small.blocks && start > kept && end-start < small.perChannel {
					t.Fatalf("only %d bytes are kept although there was room", end-start)
				}
				for c := range store.holding {
					if store.used > small.blocks && c.spare() > 0 {
						t.Fatalf("%d blocks are in use, and some could go", store.used)
					}
				}
			},
			"attach": func(t *rapid.T) {
				log := anyLog.Draw(t, "log")
				r := &modelReader{log: log, whole: true}
				var from *Offsets
				if rapid.Bool().Draw(t, "at an offset") {
					from = &r.at
				}
				for id := range r.at {
					start := log.channels[id].start
					r.at[id] = max(start, log.sent[id])
					if from != nil {
						r.at[id] = log.written[id] - rapid.Uint64Range(0, log.written[id]).Draw(t, "back")
					}
					r.whole = r.whole && r.at[id] >= start
				}
				var err error
				if r.Reader, err = log.Attach(from); err != nil || r.From != r.at {
					t.Fatalf("attached at %+v, %v; want %v", r.Reader, err, r.at)
				}
				readers = append(readers, r)
			},
			"read": func(t *rapid.T) {
				r := anyReader(t)
				if r.at == r.log.written && !r.log.closed {
					t.Skip()
				}
				if id := r.previous.Channel; r.previous.Data != nil {
					r.log.sent[id] = max(r.log.sent[id], r.at[id])
				}
				chunk, err := r.Next()
				loss, lost := errors.AsType[*LossError](err)
				switch id := chunk.Channel; {
				case lost == r.whole || lost && loss.Bytes == 0:
					t.Fatalf("error %v, and the reader's bytes were kept: %v", err, r.whole)
				case lost || errors.Is(err, io.EOF) && r.at == r.log.written:
					detach(r)
				case err != nil || len(chunk.Data) == 0 || chunk.Offset != r.at[id]:
					t.Fatalf("%d bytes at %d, %v; want offset %d", len(chunk.Data), chunk.Offset, err, r.at[id])
				case !bytes.Equal(chunk.Data, pattern(r.log.seed+int(id), r.at[id], r.log.written[id])):
					t.Fatalf("wrong bytes at %d", chunk.Offset)
				default:
					r.at[id], r.previous = r.log.written[id], chunk
				}
			},
			"detach": func(t *rapid.T) { detach(anyReader(t)) },
			"close": func(t *rapid.T) {
				if rapid.IntRange(0, 9).Draw(t, "rarely") != 9 {
					t.Skip()
				}
				log := anyLog.Draw(t, "log")
				log.Close()
				log.closed = true
			},
			"": func(t *rapid.T) {
				blocks := 0
				for _, log := range logs {
					blocks += len(log.channels[Stdout].blocks) + len(log.channels[Stderr].blocks)
					if log.Written() != log.written {
						t.Fatalf("written %v, want %v", log.Written(), log.written)
					}
				}
				if blocks != store.used {
					t.Fatalf("%d blocks are held, %d counted", blocks, store.used)
				}
			},
		})
	})
}

func TestEndedProcessesGiveWayFirst(t *testing.T) {
	store := newStore(small)
	live, ended := store.NewLog(), store.NewLog()
	ended.Write(Stdout, make([]byte, 3*blockSize))
	ended.Close()
	live.Write(Stdout, make([]byte, 4*blockSize))
	live.Write(Stderr, make([]byte, 4*blockSize))
	if got := []uint64{live.channels[Stdout].start, live.channels[Stderr].start, ended.channels[Stdout].start}; !slices.Equal(got, []uint64{0, 0, 2 * blockSize}) {
		t.Errorf("the kept bytes start at %v", got)
	}
	if !ended.Release() || store.used != 8 {
		t.Errorf("%d blocks are in use after a release", store.used)
	}
}

const flood = 40 * blockSize

func writeFlood(log *Log) {
	for chunk := range slices.Chunk(pattern(0, 0, flood), blockSize) {
		log.Write(Stdout, chunk)
	}
	log.Close()
}

func wantFlood(t *testing.T, r *Reader, pause time.Duration) {
	var all []byte
	for {
		chunk, err := r.Next()
		if err != nil {
			if !errors.Is(err, io.EOF) || !bytes.Equal(all, pattern(0, 0, flood)) {
				t.Errorf("read %d of %d bytes, then %v", len(all), flood, err)
			}
			return
		}
		all = append(all, chunk.Data...)
		time.Sleep(pause)
	}
}

func TestLoneReaderMayTakeItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := newStore(small).NewLog()
		reader, _ := log.Attach(nil)
		go writeFlood(log)
		wantFlood(t, reader, time.Hour)
	})
}

func TestSlowReaderKeepsItsPlaceBesideAFastOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := newStore(small).NewLog()
		slow, _ := log.Attach(nil)
		fast, _ := log.Attach(nil)
		go writeFlood(log)
		go wantFlood(t, fast, 0)
		wantFlood(t, slow, 4*time.Second)
	})
}

func TestStuckReaderStopsCounting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := newStore(small).NewLog()
		stuck, _ := log.Attach(nil)
		eager, _ := log.Attach(nil)
		go writeFlood(log)
		began := time.Now()
		wantFlood(t, eager, 0)
		if waited := time.Since(began); waited != small.patience {
			t.Errorf("the eager reader waited %v", waited)
		}
		_, err := stuck.Next()
		if loss, ok := errors.AsType[*LossError](err); !ok || loss.Bytes != flood-small.perChannel {
			t.Errorf("the stuck reader got %v", err)
		}
	})
}
