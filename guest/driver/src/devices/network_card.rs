//! A virtio network card, with no offloads (virtio 1.3, section 5.1).

use alloc::rc::Rc;
use alloc::vec::Vec;

use despina_wire::virtio::{DeviceStatus, FEATURE_VERSION_1};

use crate::kernel::{Function, Registers, Virtqueue};
use crate::{Error, PciLayout, Platform, Result};

const DEVICE_TYPE: u16 = 1;
const VIRTIO_NET_F_MAC: u64 = 1 << 5;
const RECEIVE_QUEUE: u16 = 0;
const TRANSMIT_QUEUE: u16 = 1;

/// The size of `virtio_net_hdr`, which comes before each frame.
const HEADER_SIZE: usize = 12;
const MAX_FRAME_SIZE: usize = 1514;

pub struct NetworkCard {
    pub mac: [u8; 6],
    receive: Virtqueue,
    transmit: Virtqueue,
}

impl NetworkCard {
    pub fn start(platform: Rc<dyn Platform>, free: &mut PciLayout) -> Result<Self> {
        let function = Function::find_virtio(platform.clone(), DEVICE_TYPE)?;
        function.assign_bars(free)?;
        let registers = Registers::locate(function)?;
        registers.reset()?;
        registers.negotiate(FEATURE_VERSION_1 | VIRTIO_NET_F_MAC)?;

        let config_byte = |at: usize| platform.read(registers.device + at as u64, 1);
        let mut card = Self {
            mac: core::array::from_fn(|at| config_byte(at).to_le_bytes()[0]),
            receive: registers.set_up_queue(RECEIVE_QUEUE, None)?,
            transmit: registers.set_up_queue(TRANSMIT_QUEUE, None)?,
        };
        card.receive.suppress_interrupts();
        card.transmit.suppress_interrupts();
        registers.add_status(DeviceStatus::DRIVER_OK);
        card.fill_receive_queue();
        Ok(card)
    }

    fn fill_receive_queue(&mut self) {
        let size = HEADER_SIZE + MAX_FRAME_SIZE;
        while self.receive.add(&[], &[], size).is_some() {}
    }

    /// Returns the next frame, if one has come. Old bytes may follow its end.
    pub fn receive(&mut self) -> Result<Option<Vec<u8>>> {
        let used = self.receive.take_used()?;
        self.fill_receive_queue();
        Ok(used.map(|mut used| used.reply.split_off(HEADER_SIZE)))
    }

    pub fn send(&mut self, frame: &[u8]) -> Result<()> {
        while self.transmit.take_used()?.is_some() {}
        let head = self.transmit.add(&[0; HEADER_SIZE], frame, 0);
        head.map(drop).ok_or(Error::NoRoom("a frame"))
    }
}
