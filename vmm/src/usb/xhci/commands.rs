//! The commands with which a driver manages slots and endpoints (section 4.6). None of them waits
//! for a device.

use vm_memory::GuestMemoryMmap;

use super::dma::{self, ControllerError};
use super::endpoint::Endpoint;
use super::event::Event;
use super::port::Port;
use super::ring::{DequeuePointer, Entry, aligned};
use super::slot::{InputContext, Slot, Slots};
use super::spec::context::{CONTROL_ENDPOINT, EndpointState, SLOT_INDEX, SlotState};
use super::spec::trb::{CommandControl, CompletionCode, trb_type};
use super::transfer::EndpointId;

/// The share of a high-speed bus that periodic transfers may have.
const AVAILABLE_BANDWIDTH_PERCENT: u8 = 80;

enum CommandError {
    /// The command fails, and its completion says why.
    Refused(CompletionCode),
    Fatal(ControllerError),
}

impl From<CompletionCode> for CommandError {
    fn from(code: CompletionCode) -> Self {
        Self::Refused(code)
    }
}

impl From<ControllerError> for CommandError {
    fn from(error: ControllerError) -> Self {
        Self::Fatal(error)
    }
}

/// Runs a command. The last of the events is the command's completion.
pub(super) fn run(
    entry: &Entry,
    slots: &mut Slots,
    ports: &[Port],
    memory: &GuestMemoryMmap,
) -> Result<Vec<Event>, ControllerError> {
    let control = CommandControl::from(entry.trb.control);
    let mut command = Command {
        parameter: entry.trb.parameter,
        control,
        slot_id: control.slot_id(),
        events: Vec::new(),
        slots,
        ports,
        memory,
    };

    let code = match command.run() {
        Ok(()) => CompletionCode::Success,
        Err(CommandError::Refused(code)) => code,
        Err(CommandError::Fatal(error)) => return Err(error),
    };
    let completion = Event::command_completion(entry.address, code, command.slot_id);
    command.events.push(completion);
    Ok(command.events)
}

/// A command as it runs, with the parts of the controller that it can reach.
struct Command<'a> {
    parameter: u64,
    control: CommandControl,
    /// The slot that the command names or, after Enable Slot, the new one.
    slot_id: u8,
    events: Vec<Event>,
    slots: &'a mut Slots,
    ports: &'a [Port],
    memory: &'a GuestMemoryMmap,
}

impl Command<'_> {
    fn run(&mut self) -> Result<(), CommandError> {
        let memory = self.memory;
        let input = InputContext {
            memory,
            address: aligned(self.parameter),
        };

        match self.control.trb_type() {
            trb_type::NO_OP_COMMAND => {}
            trb_type::GET_PORT_BANDWIDTH => self.get_port_bandwidth()?,
            trb_type::ENABLE_SLOT => self.slot_id = self.slots.enable()?,
            trb_type::DISABLE_SLOT => self.slots.disable(self.slot_id)?,
            trb_type::ADDRESS_DEVICE => self.address_device(&input)?,
            trb_type::CONFIGURE_ENDPOINT if self.control.bsr_or_deconfigure() => {
                let slot = self.slot_in_at_least(SlotState::Addressed)?;
                slot.deconfigure(SlotState::Addressed, memory)?;
            }
            trb_type::CONFIGURE_ENDPOINT => {
                let slot = self.slot_in_at_least(SlotState::Addressed)?;
                slot.configure(&input)?;
            }
            trb_type::EVALUATE_CONTEXT => {
                let slot = self.slot_in_at_least(SlotState::Default)?;
                slot.evaluate(&input)?;
            }
            trb_type::RESET_DEVICE => {
                let slot = self.slot_in_at_least(SlotState::Default)?;
                slot.deconfigure(SlotState::Default, memory)?;
            }
            trb_type::RESET_ENDPOINT => {
                let endpoint = self.endpoint_in(&[EndpointState::Halted])?;
                endpoint.enter(EndpointState::Stopped, memory)?;
            }
            trb_type::STOP_ENDPOINT => {
                let endpoint = self.endpoint_in(&[EndpointState::Running])?;
                let event = endpoint.stop(memory)?;
                self.events.extend(event);
            }
            trb_type::SET_TR_DEQUEUE_POINTER => {
                let pointer = DequeuePointer(self.parameter);
                let endpoint = self.endpoint_in(&[EndpointState::Stopped, EndpointState::Error])?;
                endpoint.set_dequeue_pointer(pointer, memory)?;
            }
            _ => return Err(CompletionCode::TrbError.into()),
        }
        Ok(())
    }

    /// The command's slot, if its device has got at least as far as that state.
    fn slot_in_at_least(&mut self, state: SlotState) -> Result<&mut Slot, CompletionCode> {
        let slot = self.slots.slot(self.slot_id)?;
        if slot.state() < state {
            return Err(CompletionCode::ContextStateError);
        }
        Ok(slot)
    }

    /// The command's endpoint, if it is in one of those states.
    fn endpoint_in(&mut self, states: &[EndpointState]) -> Result<&mut Endpoint, CompletionCode> {
        let endpoint = self.slots.endpoint(EndpointId {
            slot: self.slot_id,
            index: self.control.endpoint_id(),
        })?;
        if !states.contains(&endpoint.state()) {
            return Err(CompletionCode::ContextStateError);
        }
        Ok(endpoint)
    }

    /// Writes a reserved byte, and then a percentage for each port (section 6.2.6).
    fn get_port_bandwidth(&self) -> Result<(), ControllerError> {
        let mut context = vec![AVAILABLE_BANDWIDTH_PERCENT; 1 + self.ports.len()];
        context[0] = 0;
        dma::write(self.memory, aligned(self.parameter), context.as_slice())
    }

    fn address_device(&mut self, input: &InputContext<'_>) -> Result<(), CommandError> {
        let old_state = self.slots.slot(self.slot_id)?.state();
        let context = input.slot()?;

        // A driver may first block the request, to talk to a device that has no address yet.
        let new_state = if self.control.bsr_or_deconfigure() {
            SlotState::Default
        } else {
            SlotState::Addressed
        };
        if old_state >= new_state {
            return Err(CompletionCode::ContextStateError.into());
        }

        let control = input.control()?;
        if control.drop_flags != 0 || control.add_flags != 1 << SLOT_INDEX | 1 << CONTROL_ENDPOINT {
            return Err(CompletionCode::ParameterError.into());
        }

        // There are no hubs, so a device can only be on a root port.
        let port_index = usize::from(context.root_hub_port).wrapping_sub(1);
        let is_connected = self.ports.get(port_index).is_some_and(Port::is_connected);
        if context.route.route_string() != 0 || !is_connected {
            return Err(CompletionCode::TransactionError.into());
        }

        let output_address = self.slots.output_address(self.slot_id, self.memory)?;
        let slot = self.slots.slot(self.slot_id)?;
        slot.address(context, output_address, input, new_state)?;
        Ok(())
    }
}
