//! Releases that must wait for other rings.
//!
//! A guest may release an object on one ring while others still have commands that use it. Its
//! `RELEASE` then lists a *mark* for each of those rings: the place that the ring must pass first.

use despina_renderer::Charge;
use despina_wire::neptune::transport::Mark;
use despina_wire::neptune::{Command, ObjectId, Reader};

use crate::context::Context;

const MAX_DEFERRED_RELEASES: usize = 1 << 16;
/// Any further marks of one release are ignored.
const MAX_MARKS: usize = 1024;
/// The memory that a deferred release is charged for, beside that of its marks.
const RELEASE_OVERHEAD: usize = 128;

/// One context's waiting releases, oldest first.
#[derive(Default)]
pub(crate) struct DeferredReleases(Vec<DeferredRelease>);

struct DeferredRelease {
    id: ObjectId,
    marks: Vec<Mark>,
    _charge: Charge,
}

impl DeferredReleases {
    /// Keeps a `RELEASE` for later if it has to wait. Returns whether it did.
    ///
    /// One for which there is no room is not kept. Releasing early is safe for the host, as a later
    /// use of the id merely fails.
    pub(crate) fn try_defer(&mut self, context: &Context, release: Command<'_>) -> bool {
        let mut marks = read_marks(release);
        marks.retain(|mark| !context.rings.has_reached(mark));
        if marks.is_empty() || self.0.len() >= MAX_DEFERRED_RELEASES {
            return false;
        }

        let size = RELEASE_OVERHEAD + marks.capacity() * size_of::<Mark>();
        let Ok(charge) = context.memory_budget.charge(size as u64) else {
            return false;
        };
        self.0.push(DeferredRelease {
            id: release.header.object,
            marks,
            _charge: charge,
        });
        true
    }

    /// Removes the releases whose marks have all been reached, and returns their objects.
    #[inline]
    pub(crate) fn take_due(&mut self, context: &Context) -> Vec<ObjectId> {
        self.0
            .extract_if(.., |release| context.rings.have_reached_all(&release.marks))
            .map(|release| release.id)
            .collect()
    }
}

fn read_marks(release: Command<'_>) -> Vec<Mark> {
    let mut reader = Reader::new(release.body);
    let mut marks = Vec::new();
    while marks.len() < MAX_MARKS
        && let Ok(mark) = reader.plain()
    {
        marks.push(mark);
    }
    marks
}
