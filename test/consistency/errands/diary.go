package errands

import (
	"bytes"
	"encoding/json"
	"log"
	"os"
)

// Diary is a file to which every node appends. It outlasts a kill, and owes nothing to the store.
type Diary struct{ file *os.File }

// Note is a line of the diary: a value that a try of a step was about to return, or what a function saw of that step.
type Note struct {
	Key, Step string
	Seen      bool   `json:",omitempty"`
	Value     string `json:",omitempty"`
	Err       string `json:",omitempty"`
}

// OpenDiary returns one that stays open for the life of the process.
func OpenDiary(path string) (*Diary, error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	return &Diary{file}, err
}

// write makes one short write. A kill can still cut that at the end of a page, so each note begins a line too.
func (d *Diary) write(n Note) {
	line, err := json.Marshal(n)
	if err == nil {
		_, err = d.file.Write(append([]byte{'\n'}, line...))
	}
	if err != nil {
		log.Fatal(err)
	}
}

// ReadDiary leaves out a note that was cut short, since its writer did nothing after it.
func ReadDiary(path string) (notes []Note, _ error) {
	text, err := os.ReadFile(path)
	for line := range bytes.Lines(text) {
		var n Note
		if json.Unmarshal(line, &n) == nil {
			notes = append(notes, n)
		}
	}
	return notes, err
}
