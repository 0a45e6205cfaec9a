// Checks receipts and consistency proofs with Go's sumdb packages, and none of Sealmark's code.
// It reads one JSON job from standard input, and prints "ok" or the error for each item.
package main

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func report(check func() error) {
	defer func() {
		if failure := recover(); failure != nil {
			fmt.Println(failure)
		}
	}()
	must(0, check())
	fmt.Println("ok")
}

func hashes(lines []string) (parsed []tlog.Hash) {
	for _, line := range lines {
		parsed = append(parsed, must(tlog.ParseHash(line)))
	}
	return
}

func main() {
	var job struct {
		Key      string
		Receipts []string
		Growth   []struct {
			Old, New string
			Proof    []string
		}
	}
	must(0, json.NewDecoder(os.Stdin).Decode(&job))
	verifiers := note.VerifierList(must(note.NewVerifier(job.Key)))
	open := func(signed string) (int64, tlog.Hash) {
		lines := strings.Split(must(note.Open([]byte(signed), verifiers)).Text, "\n")
		return must(strconv.ParseInt(lines[1], 10, 64)), must(tlog.ParseHash(lines[2]))
	}
	for _, receipt := range job.Receipts {
		report(func() error {
			top, checkpoint, _ := strings.Cut(receipt, "\n\n")
			lines := strings.Split(top, "\n")
			entry := must(base64.StdEncoding.DecodeString(strings.TrimPrefix(lines[1], "extra ")))
			index := must(strconv.ParseInt(strings.TrimPrefix(lines[2], "index "), 10, 64))
			size, root := open(checkpoint)
			return tlog.CheckRecord(hashes(lines[3:]), size, root, index, tlog.RecordHash(entry))
		})
	}
	for _, growth := range job.Growth {
		report(func() error {
			oldSize, oldRoot := open(growth.Old)
			size, root := open(growth.New)
			return tlog.CheckTree(hashes(growth.Proof), size, root, oldSize, oldRoot)
		})
	}
}
