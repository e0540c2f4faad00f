/* What the tests of our Wine libraries share. They use MinGW's headers, so they check our tables of methods too. */

#define COBJMACROS
#include <d3d11_4.h>
#include <dxgi1_6.h>
#include <stdio.h>
#include <stdlib.h>

#define RED 0xff0000ff
#define GREEN 0xff00ff00
#define BLUE 0xffff0000
/* For what must happen. No test is meant to wait this long. */
#define LONG_WAIT 120000

#define CHECK(condition) \
    ((condition) ? (void)0 : (printf("%s:%d: %s\n", __FILE__, __LINE__, #condition), exit(1)))
#define CHECK_EQ(left, right) check_equal((UINT64)(left), (UINT64)(right), #left, __FILE__, __LINE__)
#define OK(call) CHECK_EQ(call, S_OK)
#define QUERY(object, type, output) OK(IUnknown_QueryInterface((IUnknown *)(object), &IID_##type, (void **)(output)))
#define RELEASE(object) IUnknown_Release((IUnknown *)(object))
#define RESOURCE(object) ((ID3D11Resource *)(object))

struct gpu {
    ID3D11Device5 *device;
    ID3D11DeviceContext4 *context;
};

void check_equal(UINT64 left, UINT64 right, const char *text, const char *file, int line);
struct gpu open_gpu(void);
/* Checks that nothing else still refers to the device. */
void close_gpu(struct gpu gpu);
/* A square RGBA render target. */
ID3D11Texture2D *create_target(struct gpu gpu, UINT side, UINT misc_flags);
void clear(struct gpu gpu, ID3D11Texture2D *texture, UINT colour);
UINT read_pixel(struct gpu gpu, ID3D11Texture2D *texture, UINT x, UINT y);
UINT read_word(struct gpu gpu, ID3D11Buffer *buffer, UINT index);

void test_objects(void);
void test_maps(void);
void test_fences(void);
void test_threads(void);
void test_sharing(void);
void test_swap_chains(void);
void run_sharing_child(const char *handle);
