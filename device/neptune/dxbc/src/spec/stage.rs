//! The kinds of shader.

/// A stage of the pipeline that runs a shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are Direct3D's")]
pub enum Stage {
    Pixel,
    Vertex,
    Geometry,
    Hull,
    Domain,
    Compute,
}

impl Stage {
    /// The stages, in the order of their numbers in a version token.
    pub(crate) const ALL: [Self; 6] = [
        Self::Pixel,
        Self::Vertex,
        Self::Geometry,
        Self::Hull,
        Self::Domain,
        Self::Compute,
    ];

    pub(crate) fn from_number(number: u32) -> Option<Self> {
        Self::ALL.get(number as usize).copied()
    }

    /// Whether the stage can be the last before the rasterizer and stream output.
    pub(crate) fn can_feed_rasterizer(self) -> bool {
        matches!(self, Self::Vertex | Self::Domain | Self::Geometry)
    }
}
