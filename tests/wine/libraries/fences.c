/* Events that wait for the GPU. */

#include "check.h"

static BOOL is_set(HANDLE event, DWORD milliseconds)
{
    return WaitForSingleObject(event, milliseconds) == WAIT_OBJECT_0;
}

void test_fences(void)
{
    struct gpu gpu = open_gpu();
    HANDLE event = CreateEventW(NULL, FALSE, FALSE, NULL), later = CreateEventW(NULL, FALSE, FALSE, NULL);
    ID3D11Fence *fence;
    IDXGIDevice2 *device;
    OK(ID3D11Device5_CreateFence(gpu.device, 5, 0, &IID_ID3D11Fence, (void **)&fence));

    /* A value that has been reached sets its event at once. */
    OK(ID3D11Fence_SetEventOnCompletion(fence, 5, event));
    CHECK(is_set(event, 0));

    /* One that is far off holds up no other. */
    OK(ID3D11Fence_SetEventOnCompletion(fence, 1000, later));
    OK(ID3D11Fence_SetEventOnCompletion(fence, 6, event));
    CHECK(!is_set(event, 50));
    OK(ID3D11DeviceContext4_Signal(gpu.context, fence, 6));
    CHECK(is_set(event, LONG_WAIT) && !is_set(later, 0));
    CHECK_EQ(ID3D11Fence_GetCompletedValue(fence), 6);

    /* With no event, the call waits. More are made than can be pending. */
    for (UINT value = 7; value < 600; value++) {
        OK(ID3D11DeviceContext4_Signal(gpu.context, fence, value));
        OK(ID3D11Fence_SetEventOnCompletion(fence, value, value % 300 ? event : NULL));
        CHECK(value % 300 || ID3D11Fence_GetCompletedValue(fence) == value);
    }
    OK(ID3D11DeviceContext4_Signal(gpu.context, fence, 2000));
    CHECK(is_set(later, LONG_WAIT));

    ID3D11DeviceContext4_Flush1(gpu.context, D3D11_CONTEXT_TYPE_ALL, later);
    CHECK(is_set(later, LONG_WAIT));
    QUERY(gpu.device, IDXGIDevice2, &device);
    OK(IDXGIDevice2_EnqueueSetEvent(device, later));
    CHECK(is_set(later, LONG_WAIT));

    RELEASE(device);
    RELEASE(fence);
    close_gpu(gpu);
}
