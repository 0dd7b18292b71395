package respond

import (
	"bytes"
	"compress/gzip"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestJoinedPartsAreOneGzipMemberOfTheirBytes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 60 {
		var (
			parts []Part
			want  []byte
		)
		for range 1 + random.IntN(6) {
			data := make([]byte, random.IntN(1<<random.IntN(19)))
			alphabet := 1 + random.IntN(256)
			for i := range data {
				data[i] = byte(random.IntN(alphabet))
			}
			part := Plain(data)
			if random.IntN(3) > 0 {
				part = Pack(data)
			}
			parts, want = append(parts, part), append(want, data...)
		}
		for _, coding := range []string{"gzip", ""} {
			request, response := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
			request.Header.Set("Accept-Encoding", coding)
			Parts(response, request, "text/plain", parts)
			compressed := response.Header().Get("Content-Encoding") == "gzip"
			if compressed != (coding != "" && len(want) > gzipThreshold) {
				t.Fatalf("round %d: %d bytes for a client that accepts %q: compressed is %t", round, len(want), coding,
					compressed)
			}
			var body io.Reader = response.Body
			if compressed {
				member, err := gzip.NewReader(body)
				if err != nil {
					t.Fatal(err)
				}
				member.Multistream(false)
				body = member
			}
			if got, err := io.ReadAll(body); err != nil || !bytes.Equal(got, want) || response.Body.Len() != 0 {
				t.Fatalf("round %d, coding %q: read %d of %d bytes and left %d: %v", round, coding, len(got), len(want),
					response.Body.Len(), err)
			}
		}
	}
}
