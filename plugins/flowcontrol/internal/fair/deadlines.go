package fair

// deadlines is a heap of the waiting requests, the first to time out on top.
type deadlines[Owner any] []*Request[Owner]

func (d deadlines[Owner]) Len() int { return len(d) }

func (d deadlines[Owner]) Less(i, j int) bool { return d[i].Deadline.Before(d[j].Deadline) }

func (d deadlines[Owner]) Swap(i, j int) {
	d[i], d[j] = d[j], d[i]
	d[i].heapIndex, d[j].heapIndex = i, j
}

func (d *deadlines[Owner]) Push(request any) {
	r := request.(*Request[Owner])
	r.heapIndex = len(*d)
	*d = append(*d, r)
}

func (d *deadlines[Owner]) Pop() any {
	last := len(*d) - 1
	r := (*d)[last]
	(*d)[last], *d = nil, (*d)[:last]
	return r
}
