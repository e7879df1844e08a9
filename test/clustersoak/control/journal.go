package control

import (
	"encoding/binary"
	"io"
	"os"
	"time"
)

// Event is what a Record says of a message.
type Event uint8

// The sender records one of the events up to Failed when its call returns.
const (
	Accepted   Event = iota + 1 // a consumer is to get it
	Published                   // each consumer that the sender knows of is to get it
	Answered                    // the request has had its reply
	Full                        // it was refused for want of room
	Refused                     // it was refused for another cause
	Failed                      // the call failed, but a handler may see it
	Handled                     // a consumer has it
	DeadLetter                  // a node has given it up
	Damaged                     // its body, or its reply, is not what was sent
)

// Record is an entry of a process's journal.
type Record struct {
	ID    ID
	Event Event
	Nanos int64 // since 1970; the processes share a clock
}

var recordSize = binary.Size(Record{})

// Append adds a record with a write of its own, so that it survives the death of the process.
func Append(journal *os.File, id ID, event Event) error {
	data, err := binary.Append(nil, binary.LittleEndian, Record{id, event, time.Now().UnixNano()})
	if err == nil {
		_, err = journal.Write(data)
	}
	return err
}

// ReadNew returns the whole records that have been added since the last call.
func ReadNew(journal io.ReadSeeker) ([]Record, error) {
	data, err := io.ReadAll(journal)
	if err != nil {
		return nil, err
	}
	if _, err := journal.Seek(-int64(len(data)%recordSize), io.SeekCurrent); err != nil {
		return nil, err
	}
	records := make([]Record, len(data)/recordSize)
	_, err = binary.Decode(data, binary.LittleEndian, records)
	return records, err
}
