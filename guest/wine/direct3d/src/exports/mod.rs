//! The functions that a program starts with. They have Direct3D's contract: each pointer is null or
//! valid.

mod d3d11;
mod d3d12;
