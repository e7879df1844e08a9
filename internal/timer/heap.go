package timer

// entryHeap is a heap.Interface that keeps each entry's place up to date.
type entryHeap []*Entry

func (h *entryHeap) Len() int { return len(*h) }

func (h *entryHeap) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	return a.when < b.when || a.when == b.when && a.seq < b.seq
}

func (h *entryHeap) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].place, s[j].place = i+1, j+1
}

func (h *entryHeap) Push(x any) {
	entry := x.(*Entry)
	*h = append(*h, entry)
	entry.place = len(*h)
}

func (h *entryHeap) Pop() any {
	s, last := *h, len(*h)-1
	entry := s[last]
	entry.place, s[last], *h = 0, nil, s[:last]
	if cap(s) > 1024 && last < cap(s)/4 { // give back what a burst took
		*h = append(make(entryHeap, 0, 2*last), *h...)
	}
	return entry
}
