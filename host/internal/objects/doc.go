// Package objects is the area of objects in storage: their life cycle, the write loop, lists,
// watches, and copies of a whole store. It knows nothing of HTTP.
//
// Its packages may import the area config. They reach plugins through the SDK's interfaces.
package objects
