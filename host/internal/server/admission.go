package server

import (
	"fmt"

	"github.com/bulkhead-project/bulkhead/host/internal/access/admission"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

// checkAdmissionUnchanged keeps a reload from seeming to apply an edited file. The plugins can't
// be built again: they never take their handlers off the informers that they share.
func (h *host) checkAdmissionUnchanged(settings *config.Settings) error {
	read, err := admission.Load(admission.Selection(settings.Admission))
	if err == nil && !read.Equal(h.api.admission.Config()) {
		return fmt.Errorf("admission.configFile %s, or a file that it names, can't change at a reload; set it back, or restart the server", settings.Admission.ConfigFile)
	}
	return err
}
