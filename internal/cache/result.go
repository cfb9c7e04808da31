package cache

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"

	"github.com/go-json-experiment/json"

	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
)

// maxResultBytes bounds the description of a result, with its output and its log.
const maxResultBytes = 256 << 20

// Result is what one success of a task left.
type Result struct {
	Key Key `json:"key"`
	// Files are all that it generated. Content is the digest of the regular ones, in that order, and Size their length.
	Files   []File `json:"files,omitempty"`
	Content Key    `json:"content,omitzero"`
	Size    int64  `json:"size,omitzero"`
	// Found are the files in its "generates" that were there already, and that it did not write. It is valid only beside them.
	Found []File `json:"found,omitempty"`

	// Output is nil if it was not kept. Printed is as in record.Success.Output.
	Output  *[]byte     `json:"output,omitzero"`
	Printed record.Hash `json:"printed,omitzero"`
	Log     []Chunk     `json:"log,omitempty"`
	// Took is how long the action ran, and Judged is as in record.Success.
	Took   plan.Duration `json:"took,omitzero"`
	Judged bool          `json:"judged,omitzero"`

	// Bound, when set, is all there is: the result itself is under a key that covers those folders too.
	Bound *Binding `json:"bound,omitzero"`
	// Rejected marks a result that has been found wanting here. It hides the shared cache's.
	Rejected bool `json:"rejected,omitzero"`
	// Shared says that Get found it in the shared cache.
	Shared bool `json:"-"`
}

// File is a regular file, a folder or a symlink.
type File struct {
	// Name is its path from the plan's folder.
	Name string      `json:"name"`
	Mode fs.FileMode `json:"mode"`
	Size int64       `json:"size,omitzero"`
	// Hash is the one that records of success have for it, so that a restored file need not be read.
	Hash [16]byte `json:"hash,omitzero"`
	Link string   `json:"link,omitzero"`
}

// Chunk is a stretch of a log, masked.
type Chunk struct {
	Stderr bool   `json:"stderr,omitzero"`
	Text   []byte `json:"text"`
}

// Binding says that a result holds the path of the project's folder or of the home folder, and so is right only where that is the same.
type Binding struct {
	Project bool `json:"project,omitzero"`
	Home    bool `json:"home,omitzero"`
	// By names the part of the result that holds the path.
	By string `json:"by"`
}

func (k Key) String() string { return hex.EncodeToString(k[:]) }

// MarshalText writes k in hexadecimal.
func (k Key) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, k[:]), nil }

// UnmarshalText reads what MarshalText writes.
func (k *Key) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(k)) {
		return errors.New("not a SHA-256")
	}
	_, err := hex.Decode(k[:], text)
	return err
}

// encode returns a line with a checksum, and then the JSON that it covers.
func (r *Result) encode() ([]byte, error) {
	body, err := json.Marshal(r)
	return append([]byte(Key(sha256.Sum256(body)).String()+"\n"), body...), err
}

// decode returns nil for anything but the whole result of this key.
func decode(key Key, text []byte) *Result {
	sum, body, _ := bytes.Cut(text, []byte("\n"))
	var result Result
	if string(sum) != Key(sha256.Sum256(body)).String() || json.Unmarshal(body, &result) != nil || result.Key != key {
		return nil
	}
	return &result
}
