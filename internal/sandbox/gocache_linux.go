package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The messages of the GOCACHEPROG protocol; see go doc cmd/go/internal/cacheprog.
type (
	goCacheRequest struct {
		ID, BodySize       int64
		Command            string
		ActionID, OutputID []byte
	}
	goCacheResponse struct {
		ID            int64
		Err           string    `json:",omitzero"`
		KnownCommands []string  `json:",omitzero"`
		Miss          bool      `json:",omitzero"`
		OutputID      []byte    `json:",omitzero"`
		Size          int64     `json:",omitzero"`
		Time          time.Time `json:",omitzero"`
		DiskPath      string    `json:",omitzero"`
	}
)

// goCacheEntry is the go command's own format: action, output, size and time.
const goCacheEntry = "v1 %x %x %20d %20d\n"

// serveGoCache lets the go command read the user's build cache while it writes to another,
// so that builds are warm and nothing that is compiled in the sandbox can reach a real build.
func serveGoCache(in io.Reader, out io.Writer, own, users string) error {
	requests, responses := jsontext.NewDecoder(in), jsontext.NewEncoder(out)
	response := goCacheResponse{KnownCommands: []string{"get", "put"}}
	for {
		if err := json.MarshalEncode(responses, response); err != nil {
			return err
		}
		var request goCacheRequest
		var body []byte
		err := json.UnmarshalDecode(requests, &request)
		if err == nil && request.BodySize > 0 {
			err = json.UnmarshalDecode(requests, &body)
		}
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case request.Command == "put":
			response = putGoCache(own, request, body)
		default:
			if response = getGoCache(own, request.ActionID); response.Miss {
				response = getGoCache(users, request.ActionID)
			}
		}
		response.ID = request.ID
	}
}

func goCacheFile(dir string, id []byte, kind string) string {
	return filepath.Join(dir, fmt.Sprintf("%.1x/%x-%s", id, id, kind))
}

func getGoCache(dir string, action []byte) goCacheResponse {
	var found goCacheResponse
	var nanoseconds int64
	entry, _ := os.ReadFile(goCacheFile(dir, action, "a"))
	if _, err := fmt.Sscanf(string(entry), goCacheEntry, new([]byte), &found.OutputID, &found.Size, &nanoseconds); err != nil {
		return goCacheResponse{Miss: true}
	}
	found.Time, found.DiskPath = time.Unix(0, nanoseconds), goCacheFile(dir, found.OutputID, "d")
	if info, err := os.Stat(found.DiskPath); err != nil || info.IsDir() || info.Size() != found.Size {
		return goCacheResponse{Miss: true}
	}
	return found
}

func putGoCache(dir string, request goCacheRequest, body []byte) goCacheResponse {
	path := goCacheFile(dir, request.OutputID, "d")
	entry := fmt.Appendf(nil, goCacheEntry, request.ActionID, request.OutputID, len(body), time.Now().UnixNano())
	if err := errors.Join(replaceFile(path, body), replaceFile(goCacheFile(dir, request.ActionID, "a"), entry)); err != nil {
		return goCacheResponse{Err: err.Error()}
	}
	return goCacheResponse{DiskPath: path}
}

// replaceFile never shows half a file to another go command.
func replaceFile(path string, data []byte) error {
	partial := fmt.Sprint(path, ".", os.Getpid())
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(partial, data, 0o600), os.Rename(partial, path))
}
