package disk

import "maps"

const pageBytes = 4096

// content is a file's bytes. Pages are never modified, so copies share them. A missing one is zeros.
type content struct {
	size  int64
	pages map[int64]*[pageBytes]byte
}

func (c content) clone() content { return content{c.size, maps.Clone(c.pages)} }

func (c content) read(into []byte, offset int64) []byte {
	into = into[:max(0, min(int64(len(into)), c.size-offset))]
	clear(into)
	for done := int64(0); done < int64(len(into)); done += pageBytes - (offset+done)%pageBytes {
		if page := c.pages[(offset+done)/pageBytes]; page != nil {
			copy(into[done:], page[(offset+done)%pageBytes:])
		}
	}
	return into
}

func (c *content) write(data []byte, offset int64) {
	if c.pages == nil {
		c.pages = map[int64]*[pageBytes]byte{}
	}
	for len(data) > 0 {
		var page [pageBytes]byte
		if old := c.pages[offset/pageBytes]; old != nil {
			page = *old
		}
		copied := copy(page[offset%pageBytes:], data)
		c.pages[offset/pageBytes] = &page
		data, offset = data[copied:], offset+int64(copied)
	}
	c.size = max(c.size, offset)
}

func (c *content) resize(size int64) {
	if size < c.size {
		c.write(make([]byte, pageBytes-size%pageBytes), size)
		maps.DeleteFunc(c.pages, func(index int64, _ *[pageBytes]byte) bool { return index > size/pageBytes })
	}
	c.size = size
}
