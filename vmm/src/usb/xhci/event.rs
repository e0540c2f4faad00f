//! The events with which the controller tells the driver what has happened (section 6.4.2).

use super::spec::trb::{CompletionCode, EventControl, EventStatus, PORT_ID_SHIFT, Trb, trb_type};

/// All events but those of transfers go to the primary interrupter.
const PRIMARY_INTERRUPTER: u16 = 0;

/// An event on its way to an event ring.
pub(super) struct Event {
    pub(super) interrupter: u16,
    pub(super) trb: Trb,
}

impl Event {
    pub(super) fn command_completion(address: u64, code: CompletionCode, slot_id: u8) -> Self {
        let control = EventControl::new()
            .with_trb_type(trb_type::COMMAND_COMPLETION_EVENT)
            .with_slot_id(slot_id);
        Self::primary(address, code, control)
    }

    pub(super) fn port_status_change(port: u8) -> Self {
        let control = EventControl::new().with_trb_type(trb_type::PORT_STATUS_CHANGE_EVENT);
        Self::primary(
            u64::from(port) << PORT_ID_SHIFT,
            CompletionCode::Success,
            control,
        )
    }

    pub(super) fn mfindex_wrap() -> Self {
        let control = EventControl::new().with_trb_type(trb_type::MFINDEX_WRAP_EVENT);
        Self::primary(0, CompletionCode::Success, control)
    }

    fn primary(parameter: u64, code: CompletionCode, control: EventControl) -> Self {
        let trb = Trb {
            parameter,
            status: EventStatus::new().with_completion_code(code as u8).into(),
            control: control.into(),
        };
        Self {
            interrupter: PRIMARY_INTERRUPTER,
            trb,
        }
    }
}
