package term

import (
	"io"
	"os"
)

const streamBuffer = 64 << 10

// eraseFooter works because the cursor rests on the footer's first line.
const eraseFooter = "\r\x1b[J"

// stream buffers writes to stdout or stderr. It can be paused, and can keep a footer under its text.
type stream struct {
	page
	w io.Writer
	// held is set while a question or a task has the terminal.
	held *spool
	// footer says that one is on the screen.
	footer bool
	failed bool
	broken func(error)
}

// openStreams returns one stream for both when they lead to the same place, to keep their order.
func openStreams(c Config) (out, err *stream) {
	out = &stream{page: page{style: styleOf(c.Stdout, c.Getenv)}, w: c.Stdout, broken: c.Broken}
	if sameFile(c.Stdout, c.Stderr) {
		return out, out
	}
	return out, &stream{page: page{style: styleOf(c.Stderr, c.Getenv)}, w: c.Stderr}
}

func sameFile(a, b io.Writer) bool {
	var infos [2]os.FileInfo
	for i, w := range []io.Writer{a, b} {
		if file, ok := w.(*os.File); ok {
			infos[i], _ = file.Stat()
		}
	}
	return os.SameFile(infos[0], infos[1])
}

// Write buffers text that is already clean.
func (s *stream) Write(p []byte) (int, error) {
	s.text = append(s.text, p...)
	s.flushIfFull()
	return len(p), nil
}

func (s *stream) flushIfFull() {
	if len(s.text) >= streamBuffer {
		s.flush(nil)
	}
}

// flush writes what is buffered, and a new footer under it, in one write so that nothing flickers.
func (s *stream) flush(footer []byte) {
	if s.held != nil {
		s.held.add(s.text)
		s.text = s.text[:0]
		return
	}
	s.text = append(s.text, footer...)
	text := s.text
	s.text = s.text[:0]
	if s.footer {
		text = append([]byte(eraseFooter), text...)
	}
	s.footer = len(footer) > 0
	if len(text) == 0 || s.failed {
		return
	}
	if _, err := s.w.Write(text); err != nil {
		s.failed = true
		if s.broken != nil {
			s.broken(err)
		}
	}
}

func (s *stream) hold() {
	if s.held == nil {
		s.flush(nil)
		s.held = &spool{}
	}
}

func (s *stream) release() {
	if held := s.held; held != nil {
		s.flush(nil)
		s.held = nil
		s.take(held)
		s.flush(nil)
	}
}

func (s *stream) take(from *spool) {
	if err := from.drain(s); err != nil {
		s.line("\ndagrun: some output could not be read back; dagrun logs has it:", Clean(err.Error()))
	}
}
