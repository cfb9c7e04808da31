package fields

import (
	"path/filepath"
	"slices"
	"strings"
)

// anchorJoint parts the pieces of an anchored path. They stay apart until their references are filled in, since any may then be absolute.
const anchorJoint = "/./"

// Anchor returns files, which are relative to the last of folders, as seen from where the first is.
// A task that inherits them may have a folder of its own.
func Anchor(files []string, folders ...string) []string {
	folders = slices.DeleteFunc(folders, func(folder string) bool { return folder == "" || folder == "." })
	return RewriteList(files, func(file string) string { return strings.Join(append(slices.Clip(folders), file), anchorJoint) })
}

// AnchorPieces returns the folders and the file that an anchored path was made of.
func AnchorPieces(path string) []string { return strings.Split(path, anchorJoint) }

// Unanchor returns the plain form of an anchored path that has been filled in.
func Unanchor(path string) (plain string) {
	for _, piece := range AnchorPieces(path) {
		if filepath.IsAbs(piece) {
			plain = ""
		}
		plain = filepath.Join(plain, piece)
	}
	return plain
}
