// Package cli is the area of the bulkhead command line: flags, output and exit codes.
//
// Its packages may import every other area, and none imports it.
package cli
