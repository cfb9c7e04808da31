package term

import (
	"io"
	"os"
)

const spoolMemory = 256 << 10

// spool keeps output for later, in bounded memory: the rest goes to a temporary file.
// Where that file cannot be written, the output stays in memory rather than be lost.
type spool struct {
	file   *os.File
	size   int64
	memory []byte
}

func (s *spool) add(p []byte) {
	s.memory = append(s.memory, p...)
	if len(s.memory) < spoolMemory {
		return
	}
	if s.file == nil {
		file, err := os.CreateTemp("", "dagrun-output-")
		if err != nil {
			return
		}
		// Unlinked at once, so that a crash leaves nothing behind.
		_ = os.Remove(file.Name())
		s.file = file
	}
	if n, err := s.file.WriteAt(s.memory, s.size); err == nil {
		s.size, s.memory = s.size+int64(n), s.memory[:0]
	}
}

// drain writes everything to w and frees the spool.
func (s *spool) drain(w io.Writer) (err error) {
	if s.file != nil {
		_, err = io.Copy(w, io.NewSectionReader(s.file, 0, s.size))
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
	if err == nil && len(s.memory) > 0 {
		_, err = w.Write(s.memory)
	}
	*s = spool{}
	return err
}
