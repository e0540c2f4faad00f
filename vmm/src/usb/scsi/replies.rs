//! What the drive says of itself: its name, its mode pages, its features and its events.

use zerocopy::IntoBytes;
use zerocopy::big_endian::{U16, U32};

use super::cdb::{GetConfiguration, Inquiry, PageSelector};
use super::disc::Disc;
use super::spec::{
    BLOCK_SIZE, CapabilitiesPage, ConfigurationHeader, CoreFeature, DEVICE_TYPE_CD,
    ErrorRecoveryPage, EventHeader, FeatureHeader, InquiryData, MediaEvent, ModeHeader6,
    ModeHeader10, ProfileDescriptor, RandomReadableFeature, Sense, SenseData, SupportedPages,
    feature, length_after, mechanism, profile,
};

const MECHANISM: u8 = mechanism::TRAY | mechanism::CAN_EJECT | mechanism::CAN_LOCK;

/// The bit of the one class of event that the drive has.
pub(super) const MEDIA_CLASS_BIT: u8 = 1 << EventHeader::CLASS_MEDIA;

pub(super) fn sense_data(sense: Sense) -> Vec<u8> {
    let data = SenseData {
        response_code: SenseData::CURRENT_ERROR,
        key: sense.key,
        additional_length: length_after(size_of::<SenseData>(), 8),
        code: sense.code,
        qualifier: sense.qualifier,
        ..Default::default()
    };
    data.as_bytes().to_vec()
}

pub(super) fn inquiry(command: &Inquiry) -> Result<Vec<u8>, Sense> {
    if command.page_code != 0 {
        return Err(Sense::INVALID_FIELD);
    }

    if command.wants_vital_product_data() {
        // Page zero is the list of pages, which has only itself.
        let list = SupportedPages {
            device_type: DEVICE_TYPE_CD,
            page_code: 0,
            page_length: 1.into(),
            pages: [0],
        };
        return Ok(list.as_bytes().to_vec());
    }

    let data = InquiryData {
        device_type: DEVICE_TYPE_CD,
        flags: InquiryData::REMOVABLE,
        version: InquiryData::VERSION_SPC_3,
        response_format: 2,
        additional_length: length_after(size_of::<InquiryData>(), 5),
        capabilities: [0; 3],
        vendor: *b"Despina ",
        product: *b"CD-ROM          ",
        revision: *b"1.0 ",
    };
    Ok(data.as_bytes().to_vec())
}

pub(super) fn mode_sense_6(selector: PageSelector, is_locked: bool) -> Result<Vec<u8>, Sense> {
    let pages = mode_pages(selector, is_locked)?;
    let header = ModeHeader6 {
        data_length: length_after(size_of::<ModeHeader6>() + pages.len(), 1),
        ..Default::default()
    };
    Ok([header.as_bytes(), &pages].concat())
}

pub(super) fn mode_sense_10(selector: PageSelector, is_locked: bool) -> Result<Vec<u8>, Sense> {
    let pages = mode_pages(selector, is_locked)?;
    let header = ModeHeader10 {
        data_length: U16::new(length_after(size_of::<ModeHeader10>() + pages.len(), 2)),
        ..Default::default()
    };
    Ok([header.as_bytes(), &pages].concat())
}

fn mode_pages(selector: PageSelector, is_locked: bool) -> Result<Vec<u8>, Sense> {
    if selector.page_control() == PageSelector::SAVED_VALUES {
        return Err(Sense::SAVING_NOT_SUPPORTED);
    }

    let error_recovery = ErrorRecoveryPage {
        page_code: ErrorRecoveryPage::CODE,
        page_length: length_after(size_of::<ErrorRecoveryPage>(), 2),
        ..Default::default()
    };
    let mut capabilities = CapabilitiesPage {
        page_code: CapabilitiesPage::CODE,
        page_length: length_after(size_of::<CapabilitiesPage>(), 2),
        ..Default::default()
    };
    // No value can be changed, so the mask of changeable values is all zeros.
    if selector.page_control() != PageSelector::CHANGEABLE_VALUES {
        capabilities.readable_media = CapabilitiesPage::READS_DVD_ROM;
        capabilities.mechanism = MECHANISM;
        if is_locked {
            capabilities.mechanism |= mechanism::IS_LOCKED;
        }
    }

    match selector.page_code() {
        ErrorRecoveryPage::CODE => Ok(error_recovery.as_bytes().to_vec()),
        CapabilitiesPage::CODE => Ok(capabilities.as_bytes().to_vec()),
        PageSelector::ALL_PAGES => {
            Ok([error_recovery.as_bytes(), capabilities.as_bytes()].concat())
        }
        _ => Err(Sense::INVALID_FIELD),
    }
}

/// An entry in the reply to GET CONFIGURATION.
struct Feature {
    header: FeatureHeader,
    fields: Vec<u8>,
}

impl Feature {
    fn new(code: u16, flags: u8, fields: &[u8]) -> Self {
        let header = FeatureHeader {
            code: code.into(),
            flags,
            additional_length: length_after(fields.len(), 0),
        };
        Self {
            header,
            fields: fields.to_vec(),
        }
    }
}

/// All of the drive's features, in the order of their codes.
fn features(current_profile: u16) -> [Feature; 6] {
    const ALWAYS: u8 = FeatureHeader::PERSISTENT | FeatureHeader::CURRENT;
    let current_if = |is_current| {
        if is_current {
            FeatureHeader::CURRENT
        } else {
            0
        }
    };
    let has_disc = current_profile != profile::NONE;
    let has_cd = current_profile == profile::CD_ROM;
    let has_dvd = current_profile == profile::DVD_ROM;

    let profiles = [profile::DVD_ROM, profile::CD_ROM].map(|profile| ProfileDescriptor {
        profile: profile.into(),
        is_current: profile == current_profile,
        reserved: 0,
    });
    let core = CoreFeature {
        physical_interface: CoreFeature::INTERFACE_USB.into(),
        has_busy_events: true,
        reserved: [0; 3],
    };
    let random = RandomReadableFeature {
        block_size: BLOCK_SIZE.into(),
        blocking: U16::new(if has_dvd { 16 } else { 1 }),
        has_error_recovery_page: true,
        reserved: 0,
    };

    [
        Feature::new(feature::PROFILE_LIST, ALWAYS, profiles.as_bytes()),
        Feature::new(
            feature::CORE,
            ALWAYS | FeatureHeader::VERSION_2,
            core.as_bytes(),
        ),
        Feature::new(feature::REMOVABLE_MEDIUM, ALWAYS, &[MECHANISM, 0, 0, 0]),
        Feature::new(
            feature::RANDOM_READABLE,
            current_if(has_disc),
            random.as_bytes(),
        ),
        Feature::new(feature::CD_READ, current_if(has_cd), &[]),
        Feature::new(feature::DVD_READ, current_if(has_dvd), &[]),
    ]
}

pub(super) fn configuration(
    command: &GetConfiguration,
    disc: Option<Disc>,
) -> Result<Vec<u8>, Sense> {
    let current_profile = disc.map_or(profile::NONE, Disc::profile);
    let first = command.first_feature.get();

    let mut listed = Vec::new();
    for Feature { header, fields } in features(current_profile) {
        let code = header.code.get();
        let is_current = header.flags & FeatureHeader::CURRENT != 0;
        let is_wanted = match command.requested_type() {
            GetConfiguration::ALL_FEATURES => code >= first,
            GetConfiguration::CURRENT_FEATURES => code >= first && is_current,
            GetConfiguration::ONE_FEATURE => code == first,
            _ => return Err(Sense::INVALID_FIELD),
        };
        if is_wanted {
            listed.extend(header.as_bytes());
            listed.extend(fields);
        }
    }

    let header = ConfigurationHeader {
        data_length: U32::new(length_after(
            size_of::<ConfigurationHeader>() + listed.len(),
            4,
        )),
        reserved: 0.into(),
        current_profile: current_profile.into(),
    };
    Ok([header.as_bytes(), &listed].concat())
}

/// The reply to GET EVENT STATUS NOTIFICATION, which has no event if the host wanted only classes
/// that the drive lacks.
pub(super) fn event_status(event: Option<&MediaEvent>) -> Vec<u8> {
    let (class, body) = match event {
        Some(event) => (EventHeader::CLASS_MEDIA, event.as_bytes()),
        None => (EventHeader::NO_EVENT_AVAILABLE, &[][..]),
    };
    let header = EventHeader {
        data_length: U16::new(length_after(size_of::<EventHeader>() + body.len(), 2)),
        class,
        supported_classes: MEDIA_CLASS_BIT,
    };
    [header.as_bytes(), body].concat()
}
