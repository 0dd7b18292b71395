package server

import "github.com/bulkhead-project/bulkhead/host/internal/server/routes"

// Status is routes.Status.
type Status = routes.Status

// StatusPath is routes.StatusPath.
const StatusPath = routes.StatusPath
