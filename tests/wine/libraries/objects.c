/* COM's rules of identity, and objects that outlive the program's last reference. */

#include "check.h"

static const GUID KEY = {0x1234, 5, 6, {7}};

static void a_bound_view_keeps_its_pointer_and_its_resource(struct gpu gpu)
{
    ID3D11Texture2D *texture = create_target(gpu, 4, 0);
    ID3D11ShaderResourceView *view, *bound[2];
    ID3D11Resource *resource;
    UINT value = 42, size = sizeof value;
    OK(ID3D11Texture2D_SetPrivateData(texture, &KEY, size, &value));
    OK(ID3D11Device5_CreateShaderResourceView(gpu.device, RESOURCE(texture), NULL, &view));
    ID3D11DeviceContext4_PSSetShaderResources(gpu.context, 3, 1, &view);
    CHECK_EQ(RELEASE(texture), 0);
    CHECK_EQ(RELEASE(view), 0);

    ID3D11DeviceContext4_PSGetShaderResources(gpu.context, 2, 2, bound);
    CHECK(bound[0] == NULL && bound[1] == view);
    ID3D11ShaderResourceView_GetResource(view, &resource);
    CHECK(resource == RESOURCE(texture));
    value = 0;
    OK(ID3D11Resource_GetPrivateData(resource, &KEY, &size, &value));
    CHECK_EQ(value, 42);
    CHECK_EQ(RELEASE(resource), 0);
    CHECK_EQ(RELEASE(view), 0);
}

static void unbinding_frees_an_object_and_its_private_data(struct gpu gpu)
{
    ID3D11Texture2D *texture = create_target(gpu, 4, 0), *witness = create_target(gpu, 4, 0);
    ID3D11RenderTargetView *view;
    OK(ID3D11Texture2D_SetPrivateDataInterface(texture, &KEY, (IUnknown *)witness));
    OK(ID3D11Device5_CreateRenderTargetView(gpu.device, RESOURCE(texture), NULL, &view));
    ID3D11DeviceContext4_OMSetRenderTargets(gpu.context, 1, &view, NULL);
    RELEASE(view);
    RELEASE(texture);
    CHECK_EQ(ID3D11Texture2D_AddRef(witness), 3);
    ID3D11DeviceContext4_OMSetRenderTargets(gpu.context, 0, NULL, NULL);
    CHECK_EQ(RELEASE(witness), 1);
    CHECK_EQ(RELEASE(witness), 0);
}

static void a_device_leads_to_its_adapter_and_its_monitor(struct gpu gpu)
{
    IDXGIDevice *device;
    IUnknown *identities[2];
    IDXGIAdapter *adapter, *parent;
    IDXGIOutput *output;
    DXGI_ADAPTER_DESC desc;
    DXGI_OUTPUT_DESC monitor;
    UINT modes = 0;
    QUERY(gpu.device, IDXGIDevice, &device);
    QUERY(gpu.device, IUnknown, &identities[0]);
    QUERY(device, IUnknown, &identities[1]);
    CHECK(identities[0] == identities[1]);

    OK(IDXGIDevice_GetAdapter(device, &adapter));
    OK(IDXGIAdapter_GetDesc(adapter, &desc));
    CHECK(wcslen(desc.Description) > 3 && desc.VendorId != 0 && desc.DedicatedVideoMemory + desc.SharedSystemMemory > 0);
    OK(IDXGIAdapter_EnumOutputs(adapter, 0, &output));
    OK(IDXGIOutput_GetParent(output, &IID_IDXGIAdapter, (void **)&parent));
    CHECK(parent == adapter);
    OK(IDXGIOutput_GetDesc(output, &monitor));
    CHECK_EQ(monitor.DesktopCoordinates.right, GetSystemMetrics(SM_CXSCREEN));
    OK(IDXGIOutput_GetDisplayModeList(output, DXGI_FORMAT_R8G8B8A8_UNORM, 0, &modes, NULL));
    CHECK(modes > 0);

    void *held[] = {output, parent, adapter, identities[0], identities[1], device};
    for (size_t i = 0; i < ARRAYSIZE(held); i++)
        RELEASE(held[i]);
}

static void dxgi_makes_surfaces(struct gpu gpu)
{
    DXGI_SURFACE_DESC desc = {4, 4, DXGI_FORMAT_R8G8B8A8_UNORM, {1, 0}};
    IDXGIDevice *device;
    IDXGISurface *surfaces[2];
    ID3D11Texture2D *texture;
    QUERY(gpu.device, IDXGIDevice, &device);
    OK(IDXGIDevice_CreateSurface(device, &desc, 2, DXGI_USAGE_RENDER_TARGET_OUTPUT, NULL, surfaces));
    CHECK(surfaces[0] != surfaces[1]);
    QUERY(surfaces[1], ID3D11Texture2D, &texture);
    clear(gpu, texture, GREEN);
    CHECK_EQ(read_pixel(gpu, texture, 3, 3), GREEN);
    RELEASE(texture);
    CHECK_EQ(RELEASE(surfaces[0]), 0);
    CHECK_EQ(RELEASE(surfaces[1]), 0);
    RELEASE(device);
}

static void an_adapter_counts_its_device_and_announces_its_budget(struct gpu gpu)
{
    IDXGIDevice *device;
    IDXGIAdapter3 *adapter;
    HANDLE event = CreateEventA(NULL, FALSE, FALSE, NULL);
    DWORD cookie;
    QUERY(gpu.device, IDXGIDevice, &device);
    OK(IDXGIDevice_GetParent(device, &IID_IDXGIAdapter3, (void **)&adapter));
    OK(IDXGIAdapter3_RegisterVideoMemoryBudgetChangeNotificationEvent(adapter, event, &cookie));
    CHECK_EQ(WaitForSingleObject(event, 0), WAIT_OBJECT_0);
    IDXGIAdapter3_UnregisterVideoMemoryBudgetChangeNotification(adapter, cookie);
    CloseHandle(event);
    CHECK_EQ(RELEASE(adapter), 1);
    RELEASE(device);
}

void test_objects(void)
{
    struct gpu gpu = open_gpu();
    a_bound_view_keeps_its_pointer_and_its_resource(gpu);
    unbinding_frees_an_object_and_its_private_data(gpu);
    a_device_leads_to_its_adapter_and_its_monitor(gpu);
    dxgi_makes_surfaces(gpu);
    an_adapter_counts_its_device_and_announces_its_budget(gpu);
    close_gpu(gpu);
}
