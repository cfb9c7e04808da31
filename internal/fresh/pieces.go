package fresh

import (
	"errors"
	"io"
	"os"
)

// A file is searched in pieces, which overlap so that no secret or path hides across two.
const (
	pieceBytes   = 1 << 20
	overlapBytes = 64 << 10
)

// pieceReader reads one file after another through one buffer.
type pieceReader struct{ buffer []byte }

// read visits the pieces of a file of about this size. added is the end of a piece that the one before it lacked.
func (r *pieceReader) read(full string, size int64, visit func(piece, added []byte) error) error {
	in, err := os.Open(full)
	if err != nil {
		return err
	}
	defer in.Close()
	if size := int(min(size+1, pieceBytes)) + overlapBytes; len(r.buffer) < size {
		r.buffer = make([]byte, size)
	}
	for kept, more := 0, true; more; {
		n, err := io.ReadFull(in, r.buffer[kept:])
		if more = err == nil; !more && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return err
		}
		piece := r.buffer[:kept+n]
		if err := visit(piece, piece[kept:]); err != nil {
			return err
		}
		kept = copy(r.buffer, piece[max(len(piece)-overlapBytes, 0):])
	}
	return nil
}
