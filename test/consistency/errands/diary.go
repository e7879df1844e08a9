package errands

import "github.com/vertigo/vertigo/test/consistency/linefile"

// Diary is a file to which every node appends.
type Diary struct{ notes *linefile.File[Note] }

// Note is a line of the diary: a value that a try of a step was about to return, or what a function saw of that step.
type Note struct {
	Key, Step string
	Seen      bool   `json:",omitempty"`
	Value     string `json:",omitempty"`
	Err       string `json:",omitempty"`
}

// OpenDiary returns one that stays open for the life of the process.
func OpenDiary(path string) (*Diary, error) {
	notes, err := linefile.Open[Note](path)
	return &Diary{notes}, err
}

// ReadDiary returns the notes in the order of their writing.
func ReadDiary(path string) ([]Note, error) { return linefile.Read[Note](path) }
