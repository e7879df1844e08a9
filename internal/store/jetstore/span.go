package jetstore

import "github.com/vertigo/vertigo/internal/store/storage"

// span is a partition's keys from from, and before end, with the direction in which they are read.
type span struct {
	from, end storage.Key
	backward  bool
}

func (s *span) covers(key storage.Key) bool {
	return key.Compare(s.from) >= 0 && key.Compare(s.end) < 0
}

// stopAt leaves out a key, and those that are read after it.
func (s *span) stopAt(key storage.Key) {
	if s.backward {
		s.from = successor(key)
	} else {
		s.end = key
	}
}

// pass leaves out a key, and those that are read before it.
func (s *span) pass(key storage.Key) {
	if s.backward {
		s.end = key
	} else {
		s.from = successor(key)
	}
}

func successor(key storage.Key) storage.Key {
	key.Item += "\x00"
	return key
}
