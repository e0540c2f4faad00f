//! The stages of the pipeline that run shaders.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Pixel,
    Vertex,
    Geometry,
    Hull,
    Domain,
    Compute,
}

impl Stage {
    /// In the order of their numbers in a version token.
    pub(crate) const ALL: [Self; 6] = [
        Self::Pixel,
        Self::Vertex,
        Self::Geometry,
        Self::Hull,
        Self::Domain,
        Self::Compute,
    ];
}
