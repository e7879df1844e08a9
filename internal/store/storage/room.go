package storage

// RoomChecker is a Backend whose commits may go on for a while on a full disk, in files that it has already.
type RoomChecker interface {
	// CheckRoom returns what keeps the disk from taking more, or nil. It blocks, and is for one caller at a time.
	CheckRoom() error
}
