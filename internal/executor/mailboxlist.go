package executor

// MailboxList is a queue of scheduled mailboxes that allocates nothing. The zero value is empty, and the caller
// does the locking.
type MailboxList struct {
	first, last *Mailbox
	length      int
}

// Len returns the number of mailboxes.
func (l *MailboxList) Len() int { return l.length }

// Push appends a mailbox that is in no list.
func (l *MailboxList) Push(box *Mailbox) {
	l.length++
	if l.first == nil {
		l.first = box
	} else {
		l.last.next = box
	}
	l.last = box
}

// Pop removes the oldest mailbox, or returns nil.
func (l *MailboxList) Pop() *Mailbox {
	box := l.first
	if box == nil {
		return nil
	}
	if l.first, box.next, l.length = box.next, nil, l.length-1; l.first == nil {
		l.last = nil
	}
	return box
}
