// Package access is the area that decides who may do what: authentication, authorization,
// admission and audit, with the keys and the informers that they read.
//
// Its packages may import the area config.
package access
