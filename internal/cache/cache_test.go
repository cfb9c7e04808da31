package cache

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/dagrun/internal/must"
)

func keyOf(name string) Key { return sha256.Sum256([]byte(name)) }

func openAt(t *testing.T, dir string, env ...string) Store {
	t.Helper()
	cfg, err := Configure(append(env, DirVariable+"="+dir), false)
	must.Pass(t, err)
	return Open(cfg)
}

func put(s Store, name, content string) *Result {
	result := &Result{Key: keyOf(name), Output: new([]byte(name))}
	if draft := s.Draft(); draft != nil {
		must.Get(io.WriteString(draft, content))
		s.Put(result, draft)
	}
	return result
}

const miss = "(miss)"

func fetch(t *testing.T, s Store, name string) string {
	t.Helper()
	result := s.Get(t.Context(), keyOf(name))
	if result == nil {
		return miss
	}
	must.Equal(t, string(*result.Output), name)
	content := s.Open(t.Context(), result)
	if content == nil {
		return miss
	}
	defer content.Close()
	return string(must.Get(io.ReadAll(content)))
}

func objectsIn(dir string) []string {
	return slices.Concat(must.Get(filepath.Glob(dir+"/objects/*.result")), must.Get(filepath.Glob(dir+"/objects/*.content")))
}

func TestResultsWithTheSameFilesShareThem(t *testing.T) {
	dir := t.TempDir()
	put(openAt(t, dir), "a", "same")
	put(openAt(t, dir), "b", "same")
	put(openAt(t, dir), "empty", "")
	s := openAt(t, dir)
	must.Equal(t, fetch(t, s, "a")+fetch(t, s, "b")+fetch(t, s, "empty")+fetch(t, s, "c"), "samesame"+miss)
	must.Equal(t, len(objectsIn(dir)), 4)
}

func TestAnyDamageIsAMissAndIsMendedByTheNextPut(t *testing.T) {
	dir := t.TempDir()
	s := openAt(t, dir)
	put(s, "a", "some content")
	for _, path := range objectsIn(dir) {
		whole := must.Get(os.ReadFile(path))
		damaged := [][]byte{append(slices.Clone(whole), 'x')}
		for i := range whole {
			flipped := slices.Clone(whole)
			flipped[i] ^= 1
			damaged = append(damaged, flipped, whole[:i])
		}
		for _, text := range damaged {
			must.Pass(t, os.WriteFile(path, text, 0o600))
			must.Equal(t, fetch(t, s, "a"), miss)
		}
		put(s, "a", "some content")
		must.Equal(t, fetch(t, s, "a"), "some content")
	}
	must.Equal(t, len(s.Problems()), 0)
}

func TestAResultUnderAnotherKeyIsAMiss(t *testing.T) {
	dir := t.TempDir()
	s := openAt(t, dir)
	put(s, "a", "content")
	must.Pass(t, os.Rename(dir+"/objects/"+keyOf("a").resultName(), dir+"/objects/"+keyOf("b").resultName()))
	must.Equal(t, fetch(t, s, "b"), miss)
}

func TestTheLeastRecentlyUsedAreEvicted(t *testing.T) {
	dir := t.TempDir()
	s := openAt(t, dir, SizeVariable+"=100KiB")
	content := func(name string) string { return strings.Repeat(name, 16<<10) } // 20 KiB with its description
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		put(s, name, content(name))
	}
	must.Equal(t, fetch(t, s, "a"), content("a"))
	put(s, "f", content("f"))
	for name, kept := range map[string]bool{"a": true, "b": false, "d": true, "e": true, "f": true} {
		must.Equal(t, fmt.Sprint(name, fetch(t, s, name) != miss), fmt.Sprint(name, kept))
	}

	put(s, "huge", strings.Repeat("x", 101<<10))
	must.Equal(t, fetch(t, s, "huge"), miss)
	must.Equal(t, fetch(t, s, "f"), content("f"))
	must.Contain(t, s.Problems(), SizeVariable)
}

func TestManyStoresKeepToTheLimitAndNeverGiveWrongContent(t *testing.T) {
	dir := t.TempDir()
	var users sync.WaitGroup
	for user := range 6 {
		s := openAt(t, dir, SizeVariable+"=64KiB")
		users.Go(func() {
			for i := range 40 {
				name := fmt.Sprint((user + i) % 13)
				want := strings.Repeat(name, 3000)
				put(s, name, want)
				if got := fetch(t, s, name); got != want && got != miss {
					t.Errorf("%s has other content", name)
				}
				if user == 0 && i%10 == 0 {
					_, _, err := Empty(dir, false)
					must.Pass(t, err)
				}
			}
			must.Equal(t, fmt.Sprint(s.Problems()), "[]")
		})
	}
	users.Wait()
	var size int64
	for _, path := range objectsIn(dir) {
		size += footprint(must.Get(os.Stat(path)).Size())
	}
	if size == 0 || size > 64<<10 {
		t.Errorf("the cache holds %d bytes", size)
	}
}

func TestWhatAKilledProcessLeftIsUnseenAndSweptUp(t *testing.T) {
	dir := t.TempDir()
	killed := openAt(t, dir).Draft()
	defer killed.file.Close()
	must.Pass(t, os.WriteFile(dir+"/objects/"+sizeFile, []byte("000"), 0o600))
	put(openAt(t, dir), "a", "content")
	must.Get(os.Stat(killed.file.Name())) // it may be that of a live process

	long := time.Now().Add(-abandonedAfter)
	must.Pass(t, os.Chtimes(killed.file.Name(), long, long))
	put(openAt(t, dir), "b", "content")
	must.Equal(t, len(must.Get(filepath.Glob(dir+"/drafts/*.draft"))), 0)
	must.Equal(t, fetch(t, openAt(t, dir), "a"), "content")
}

func TestEmptyDeletesOnlyTheCachesOwnFiles(t *testing.T) {
	dir := t.TempDir()
	put(openAt(t, dir), "a", "content")
	mine := dir + "/objects/notes.result"
	must.Pass(t, os.WriteFile(mine, nil, 0o600))
	for _, dryRun := range []bool{true, false} {
		results, size, err := Empty(dir, dryRun)
		if results != 1 || size == 0 || err != nil {
			t.Errorf("%d results, %d bytes, %v", results, size, err)
		}
	}
	must.Equal(t, fmt.Sprint(objectsIn(dir)), fmt.Sprint([]string{mine}))
}

func TestAFolderThatCannotBeWrittenCostsOneProblem(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	must.Pass(t, os.WriteFile(file, nil, 0o600))
	s := openAt(t, file)
	put(s, "a", "content")
	put(s, "b", "content")
	problems := s.Problems()
	must.Equal(t, len(problems), 1)
	must.Contain(t, problems, DirVariable)
	must.Equal(t, fetch(t, s, "a"), miss)
}

func TestBadSettingsAreNamed(t *testing.T) {
	for setting, want := range map[string]string{
		SizeVariable + "=lots":                        "write a size such as",
		SizeVariable + "=0":                           "write a size such as",
		URLVariable + "=ftp://me:hunter2@127.0.0.1/x": "DAGRUN_CACHE_URL is not an HTTP address",
		URLVariable + "=127.0.0.1:80":                 "DAGRUN_CACHE_URL is not an HTTP address",
		URLVariable + "=":                             "Options.CacheWrite needs a shared cache",
	} {
		_, err := Configure([]string{setting, DirVariable + "=" + t.TempDir()}, true)
		if must.Fail(t, err, want); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error shows a password: %v", err)
		}
	}
}
