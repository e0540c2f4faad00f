//! Functions that have nothing but configuration space.

use std::ops::Range;

use super::{Bar, ConfigSpace, Identity, PciFunction, RED_HAT};

type EcamFinder = Box<dyn Fn(&ConfigSpace) -> Range<u64> + Send>;

pub(crate) struct Bridge {
    config: ConfigSpace,
    ecam: Option<EcamFinder>,
}

impl Bridge {
    pub(crate) fn new(config: ConfigSpace) -> Self {
        Self { config, ecam: None }
    }

    /// A host bridge, whose configuration may say where ECAM is.
    pub(crate) fn host(
        config: ConfigSpace,
        ecam: impl Fn(&ConfigSpace) -> Range<u64> + Send + 'static,
    ) -> Self {
        Self {
            config,
            ecam: Some(Box::new(ecam)),
        }
    }

    /// QEMU's generic one, which has nothing but a name.
    pub(crate) fn generic_host(ecam: Range<u64>) -> Self {
        let identity = Identity {
            vendor: RED_HAT,
            device: 0x0008,
            revision: 0,
            class: [0x06, 0x00, 0x00],
        };
        Self::host(ConfigSpace::new(identity), move |_| ecam.clone())
    }
}

impl PciFunction for Bridge {
    fn config(&self) -> &ConfigSpace {
        &self.config
    }

    fn write_config(&mut self, offset: usize, data: &[u8]) {
        self.config.write(offset, data);
    }

    fn read_bar(&mut self, _: Bar, _: u64, _: &mut [u8]) {}

    fn write_bar(&mut self, _: Bar, _: u64, _: &[u8]) {}

    fn ecam(&self) -> Option<Range<u64>> {
        self.ecam.as_ref().map(|find| find(&self.config))
    }
}
