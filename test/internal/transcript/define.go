package transcript

import "strings"

// Define makes $(name) stand for value.
func (s *Session) Define(name, value string) { s.saved[name] = value }

// DefineAddress makes $(name) stand for a HOST:PORT and $(namePort) for its port. Answers show the
// address as <name>.
func (s *Session) DefineAddress(name, address string) {
	s.Define(name, address)
	s.Define(name+"Port", address[strings.LastIndex(address, ":")+1:])
	s.masker.generated = append(s.masker.generated, address, "<"+name+">")
}
