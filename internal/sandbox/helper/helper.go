// Package helper lets a program that imports it run commands in the sandbox, which starts that program again to confine them.
// It is apart so that the linker can drop that code from a program with no model.
package helper

import "example.com/dagrun/internal/sandbox"

func init() { sandbox.Install() }
